"""Sums over rows, in float64. Callers pass arrays of matching shapes, in any layout."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

ctypedef fused First:
    float
    double

ctypedef fused Second:
    float
    double

cdef enum:
    # Few enough rows that every column finds them in cache. Summing in two levels also rounds less.
    STRIP_ROWS = 256
    # Separate running sums, which the compiler may keep side by side in vector registers.
    LANES = 16


cdef inline void subtract(
    const First* first, Py_ssize_t step, const Second* second, Py_ssize_t second_step,
    double* out, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(count):
        out[row] = <double> first[row * step] - second[row * second_step]


cdef inline void add_strip(
    const double* differences, const double* terms, double* sums, Py_ssize_t step
) noexcept nogil:
    cdef double[LANES] plain, absolute, squared
    cdef double own_plain, own_absolute, own_squared
    cdef Py_ssize_t row, lane
    # The inner loop has a constant length and is unrolled, so the outer one runs in vectors.
    for lane in range(LANES):
        own_plain = own_absolute = own_squared = 0
        for row in range(STRIP_ROWS // LANES):
            own_plain += terms[row * LANES + lane]
            own_absolute += fabs(terms[row * LANES + lane])
            own_squared += terms[row * LANES + lane] * differences[row * LANES + lane]
        plain[lane], absolute[lane], squared[lane] = own_plain, own_absolute, own_squared
    for lane in range(LANES):
        sums[0] += plain[lane]
        sums[step] += absolute[lane]
        sums[2 * step] += squared[lane]


def add_differences(
    const First[:, :] first, const Second[:, :] second, const double[::1] weights, double[:, ::1] sums
):
    """With d = first - second, add each column's weighted sums of d, |d| and d² to the rows of `sums`.

    If `second` has one row, it serves for all.
    """
    cdef double[STRIP_ROWS] differences, terms
    cdef Py_ssize_t strip, start, count, column, row
    cdef Py_ssize_t step = first.strides[0] // <Py_ssize_t> sizeof(First)
    cdef Py_ssize_t second_step = second.strides[0] // <Py_ssize_t> sizeof(Second) * (second.shape[0] > 1)
    cdef const First* own
    cdef const Second* other
    cdef bint weighted = weights is not None
    cdef const double* counted = &terms[0] if weighted else &differences[0]
    with nogil:
        for strip in range((first.shape[0] + STRIP_ROWS - 1) // STRIP_ROWS):
            start = strip * STRIP_ROWS
            count = min(<Py_ssize_t> STRIP_ROWS, first.shape[0] - start)
            for row in range(count, STRIP_ROWS):
                differences[row] = terms[row] = 0
            for column in range(first.shape[1]):
                own, other = &first[start, column], &second[0, column] + start * second_step
                # Given as constants, the usual steps let the compiler use vector loads.
                if step == 1 and second_step == 1:
                    subtract(own, 1, other, 1, differences, count)
                elif step == 1 and second_step == 0:
                    subtract(own, 1, other, 0, differences, count)
                else:
                    subtract(own, step, other, second_step, differences, count)
                for row in range(count if weighted else 0):
                    terms[row] = weights[start + row] * differences[row]
                add_strip(differences, counted, &sums[0, column], sums.shape[1])


def trapezoids(const First[:] x, const Second[:] y):
    """Return the signed area under straight lines through the points, and whether x ever rises and falls."""
    cdef Py_ssize_t row
    cdef double width, area = 0, widest = 0, narrowest = 0
    with nogil:
        for row in range(1, x.shape[0]):
            width = <double> x[row] - x[row - 1]
            area += width * (<double> y[row] + y[row - 1])
            widest, narrowest = max(widest, width), min(narrowest, width)
    return area / 2, widest > 0, narrowest < 0


def pick_probabilities(const double[:, :] probabilities, const int64_t[::1] codes, double[::1] picked):
    """Write the probability of each row's class into `picked`; return how far a row's sum gets from 1.

    A single column is the probability of class 1 out of two.
    """
    cdef Py_ssize_t row, column
    cdef double total, worst = 0
    with nogil:
        for row in range(probabilities.shape[0]):
            if probabilities.shape[1] == 1:
                picked[row] = fabs(<double> (1 - codes[row]) - probabilities[row, 0])
                continue
            total = 0
            for column in range(probabilities.shape[1]):
                total += probabilities[row, column]
            worst = max(worst, fabs(total - 1))
            picked[row] = probabilities[row, codes[row]]
    return worst
