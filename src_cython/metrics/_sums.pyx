"""Sums over rows, in float64. Callers pass arrays of matching shapes, in any layout."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

# Few enough rows that every column finds them in cache. Summing in two levels also rounds less.
cdef Py_ssize_t STRIP_ROWS = 256


def add_differences(
    const double[:, :] first, const double[:, :] second, const double[::1] weights, double[:, ::1] sums
):
    """With d = first - second, add each column's weighted sums of d, |d| and d² to the rows of `sums`."""
    cdef Py_ssize_t n_rows = first.shape[0], strip, column, row
    cdef double difference, term, plain, absolute, squared
    cdef bint weighted = weights is not None
    with nogil:
        for strip in range((n_rows + STRIP_ROWS - 1) // STRIP_ROWS):
            for column in range(first.shape[1]):
                plain = absolute = squared = 0
                for row in range(strip * STRIP_ROWS, min((strip + 1) * STRIP_ROWS, n_rows)):
                    difference = first[row, column] - second[row, column]
                    term = weights[row] * difference if weighted else difference
                    plain += term
                    absolute += fabs(term)
                    squared += term * difference
                sums[0, column] += plain
                sums[1, column] += absolute
                sums[2, column] += squared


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
