"""Counting labels. Callers pass arrays of matching lengths, and codes that fit the table."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np


def label_range(const int64_t[::1] labels):
    """Return the smallest and the largest of one label or more."""
    cdef int64_t low = labels[0], high = labels[0]
    cdef Py_ssize_t row
    with nogil:
        for row in range(labels.shape[0]):
            low = min(low, labels[row])
            high = max(high, labels[row])
    return low, high


def count_pairs(
    const int64_t[::1] truth,
    const int64_t[::1] predicted,
    const double[::1] weights,
    double[:, ::1] table,
):
    """Add each row's weight, or 1, to `table[truth, predicted]`."""
    cdef Py_ssize_t row
    cdef bint weighted = weights is not None
    with nogil:
        for row in range(truth.shape[0]):
            table[truth[row], predicted[row]] += weights[row] if weighted else 1.0


cdef inline uint64_t hash_bytes(const uint8_t* item, Py_ssize_t size) noexcept nogil:
    """Return a hash whose high bits depend on every byte."""
    cdef uint64_t mixed = 0, word
    cdef Py_ssize_t done = 0
    while done + 8 <= size:
        memcpy(&word, item + done, 8)
        mixed = (mixed ^ (mixed >> 32) ^ word) * 0x9E3779B97F4A7C15ULL
        done += 8
    while done < size:
        mixed = (mixed ^ item[done]) * 0x9E3779B97F4A7C15ULL
        done += 1
    return mixed


def number_items(const uint8_t[:, ::1] items, int64_t[::1] codes):
    """Number the distinct rows of bytes as they appear, into `codes`; return where each first appears."""
    cdef Py_ssize_t n_rows = items.shape[0], size = items.shape[1], row, found = 0
    cdef int slot_bits = int(2 * n_rows).bit_length()
    cdef uint64_t slot, last_slot = (<uint64_t> 1 << slot_bits) - 1
    # A slot holds its item's first row plus one. Over half stay empty, so probes are short.
    cdef int64_t[::1] slots = np.zeros(last_slot + 1, np.int64)
    cdef int64_t[::1] firsts = np.empty(n_rows, np.int64)
    with nogil:
        for row in range(n_rows):
            slot = hash_bytes(&items[row, 0], size) >> (64 - slot_bits)
            while slots[slot] and memcmp(&items[slots[slot] - 1, 0], &items[row, 0], size):
                slot = (slot + 1) & last_slot
            if slots[slot]:
                codes[row] = codes[slots[slot] - 1]
            else:
                slots[slot], firsts[found], codes[row] = row + 1, row, found
                found += 1
    return np.asarray(firsts)[:found]


def number_objects(list cells, int64_t[::1] codes):
    """Number the distinct objects as they appear, into `codes`; return them in that order."""
    cdef dict numbers = {}
    cdef Py_ssize_t row
    for row in range(len(cells)):
        number = numbers.get(cells[row])
        if number is None:
            number = numbers[cells[row]] = len(numbers)
        codes[row] = number
    return list(numbers)
