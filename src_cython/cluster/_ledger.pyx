"""The bookkeeping between Lloyd's steps. Callers pass arrays of matching shapes."""

from libc.math cimport sqrt

# The columns of `Totals.tallies`.
cdef enum:
    WEIGHT, INERTIA, MEMBERS


def move_to_means(
    double[:, ::1] centres,
    double scale,
    double[:, ::1] offsets,
    double[:, ::1] tallies,
    double[:, ::1] peaks,
    double[::1] shifts,
    double cancelled,
):
    """Move each centre to its rows' mean, keeping the totals true; add the scaled distance to `shifts`.

    Return False if a total has fallen to the share `cancelled` of its peak, and cannot be trusted.
    """
    cdef Py_ssize_t cluster, kind, column
    cdef double weight, mean, step, squared, gained
    cdef bint empty, trusted = True
    with nogil:
        for cluster in range(centres.shape[0]):
            weight, empty = tallies[cluster, WEIGHT], tallies[cluster, MEMBERS] == 0
            for kind in range(MEMBERS):
                peaks[cluster, kind] = 0 if empty else max(peaks[cluster, kind], tallies[cluster, kind])
            if empty or weight <= cancelled * peaks[cluster, WEIGHT]:
                trusted &= empty
                offsets[cluster, :] = 0
                tallies[cluster, WEIGHT] = tallies[cluster, INERTIA] = 0
                continue
            squared = gained = 0
            for column in range(centres.shape[1]):
                mean = centres[cluster, column] + offsets[cluster, column] / weight / scale
                # As rounded, so that the totals stay those of the centre.
                step = (mean - centres[cluster, column]) * scale
                squared += step * step
                gained += step * (2 * offsets[cluster, column] - weight * step)
                offsets[cluster, column] -= weight * step
                centres[cluster, column] = mean
            shifts[cluster] += sqrt(squared)
            tallies[cluster, INERTIA] -= gained
            trusted &= tallies[cluster, INERTIA] >= cancelled * peaks[cluster, INERTIA]
    return trusted


def travel(const double[::1] shifts, double[::1] travelled, double slack):
    """Add to `travelled` the most that each cluster's margins can have shrunk."""
    cdef Py_ssize_t cluster
    cdef double rival, furthest = 0, next_furthest = 0
    for cluster in range(shifts.shape[0]):
        next_furthest = max(next_furthest, min(furthest, shifts[cluster]))
        furthest = max(furthest, shifts[cluster])
    for cluster in range(shifts.shape[0]):
        rival = next_furthest if shifts[cluster] == furthest else furthest
        travelled[cluster] += (shifts[cluster] + rival) * (1 + slack)


def mean_variance(const double[:, ::1] centres, double scale, const double[:, ::1] tallies):
    """Return the columns' mean scaled variance, given that the centres are at their means."""
    cdef Py_ssize_t cluster, column, heaviest = 0
    cdef double mean, gap, weight = 0, squares = 0
    for cluster in range(centres.shape[0]):
        weight += tallies[cluster, WEIGHT]
        squares += tallies[cluster, INERTIA]
        if tallies[cluster, WEIGHT] > tallies[heaviest, WEIGHT]:
            heaviest = cluster
    for column in range(centres.shape[1]):
        mean = 0
        for cluster in range(centres.shape[0]):
            gap = (centres[cluster, column] - centres[heaviest, column]) * scale
            mean += tallies[cluster, WEIGHT] / weight * gap
        for cluster in range(centres.shape[0]):
            gap = (centres[cluster, column] - centres[heaviest, column]) * scale - mean
            squares += tallies[cluster, WEIGHT] * gap * gap
    return squares / weight / centres.shape[1]
