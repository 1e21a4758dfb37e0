"""Walks along the scores of the two classes, which are finite and, once split, sorted upwards."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t


def split_by_class(const double[:] values, const uint8_t[::1] positive, double[::1] split):
    """Copy the negatives' values to the front of `split`, the rest to its back; count the negatives."""
    cdef Py_ssize_t row, front = 0, back = values.shape[0] - 1
    with nogil:
        for row in range(values.shape[0]):
            # Writing to both ends and keeping one costs less than a branch that cannot be predicted.
            split[front] = split[back] = values[row]
            front += 1 - positive[row]
            back -= positive[row]
    return front


def ordered_share(
    const double[::1] negatives,
    const double[::1] negatives_up_to,
    const double[::1] positives,
    const double[::1] positive_weights,
):
    """Return the share of (negative, positive) pairs in which the positive scores higher; a tie is half.

    `negatives_up_to[i]` is the weight of the first i negatives. None for both weights counts rows.
    """
    cdef Py_ssize_t n_negatives = negatives.shape[0], row, below = 0, not_above = 0
    cdef bint weighted = negatives_up_to is not None
    cdef double total = negatives_up_to[n_negatives] if weighted else n_negatives
    cdef double beaten, won = 0, lost = 0
    with nogil:
        for row in range(positives.shape[0]):
            while below < n_negatives and negatives[below] < positives[row]:
                below += 1
            not_above = max(below, not_above)
            while not_above < n_negatives and negatives[not_above] == positives[row]:
                not_above += 1
            if weighted:
                beaten = (negatives_up_to[below] + negatives_up_to[not_above]) / (2 * total)
                won += positive_weights[row] * beaten
                lost += positive_weights[row] * (1 - beaten)
            else:
                won += below + not_above
                lost += 2 * n_negatives - below - not_above
    return won / (won + lost)


def count_from_the_top(
    const double[::1] negatives,
    const double[::1] positives,
    double[::1] thresholds,
    double[::1] negatives_reaching,
    double[::1] positives_reaching,
):
    """Write each distinct score, highest first, and how many of each class reach it; return their number."""
    cdef Py_ssize_t n_negatives = negatives.shape[0], n_positives = positives.shape[0]
    cdef Py_ssize_t negatives_left = n_negatives, positives_left = n_positives, last = -1
    cdef double negative, positive, score, previous = INFINITY
    cdef bint is_positive
    with nogil:
        while negatives_left or positives_left:
            negative = negatives[negatives_left - 1] if negatives_left else -INFINITY
            positive = positives[positives_left - 1] if positives_left else -INFINITY
            is_positive = positive > negative
            score = max(positive, negative)
            positives_left -= is_positive
            negatives_left -= 1 - is_positive
            last += score != previous  # An equal score overwrites its entry.
            thresholds[last] = previous = score
            negatives_reaching[last] = n_negatives - negatives_left
            positives_reaching[last] = n_positives - positives_left
    return last + 1
