"""Putting centres where float32 resolves them. In NumPy, a small table would spend most of its fit here."""

from libc.math cimport fabs, frexp, isfinite, ldexp, lrint, sqrt


cdef inline Py_ssize_t insert(double* rising, Py_ssize_t count, double value) noexcept nogil:
    """Put `value` among `count` sorted ones, with no branch to mispredict; return their new number."""
    cdef Py_ssize_t at
    for at in range(count):
        rising[at], value = min(rising[at], value), max(rising[at], value)
    rising[count] = value
    return count + 1


def find_middle(const double[:, ::1] sample, double[::1] middle, double[::1] room, int most_exponent):
    """Fill `middle` with the columns' medians; return a power of two that brings a typical offset near 1.

    `room` has a place for each of the sample's few rows.
    """
    cdef Py_ssize_t row, column, count = 0
    cdef double spread
    cdef int exponent = 0
    for column in range(sample.shape[1]):
        for row in range(sample.shape[0]):
            insert(&room[0], row, sample[row, column])
        middle[column] = room[sample.shape[0] // 2]
    for row in range(sample.shape[0]):
        spread = 0
        for column in range(sample.shape[1]):
            spread = max(spread, fabs(sample[row, column] / 2 - middle[column] / 2))
        if spread > 0 and isfinite(spread):
            count = insert(&room[0], count, spread)
    if count:
        frexp(room[(count - 1) // 2], &exponent)
    return 1.0 if abs(exponent) < 20 else ldexp(1, -max(-most_exponent, min(exponent, most_exponent)))


def place_centres(
    const double[:, ::1] centres,
    const double[::1] origin,
    double scale,
    float[:, ::1] values,
    short[:, ::1] codes,
    float[::1] norms,
    double code_length,
    double largest,
    double far,
):
    """Fill the arrays of a `Placed`. A centre of squared norm over `largest` becomes zeros with `far`."""
    cdef Py_ssize_t cluster, column
    cdef double placed, norm, stretch, greatest = 1e-40
    with nogil:
        for cluster in range(centres.shape[0]):
            norm = 0
            for column in range(centres.shape[1]):
                placed = (centres[cluster, column] - origin[column]) * scale
                values[cluster, column] = placed
                norm += placed * placed
            if norm <= largest:
                norms[cluster], greatest = norm, max(greatest, norm)
            else:
                norms[cluster] = far
                values[cluster, :] = 0
        norms[centres.shape[0]], stretch = sqrt(greatest), code_length / sqrt(greatest)
        for cluster in range(codes.shape[0]):
            for column in range(codes.shape[1]):
                codes[cluster, column] = <short>lrint(values[cluster, column] * stretch)
