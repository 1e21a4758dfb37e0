"""A node's rows in the order of one column: sorting such a list, and dividing it between two children.

Lists are read from the top down, as far as the run of lowest values, which is all that is left of the
node by then. The places in that run are not kept up, so the zeros of a sparse or one-hot column are free.
"""

from libc.math cimport INFINITY, floor
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef struct Entry:
    # Equal for equal values and rising with them, so that no scan has to read X.
    uint32_t rank
    # The row's position in the list of all rows, where each node's rows lie side by side.
    uint32_t place


cdef enum:
    # The rank of NaN, above all others.
    MISSING = 0x7FFFFFFF
    # A digit has at most 2,048 counters, which fit in the first-level cache.
    DIGIT_BITS = 11
    KEY_BITS = 30
    # Up to here, insertion beats clearing the counters.
    SHORT_LIST = 24
    # From here, two digits would leave too many values sharing a key.
    LONG_LIST = 100000
    # How many times keys are spaced evenly between the extremes, before the values' own bits are used.
    EVEN_LEVELS = 2


cdef inline void partition(
    Entry* entries, Py_ssize_t count, Py_ssize_t n_left, const uint32_t* moved, uint32_t middle, Entry* spare
) noexcept nogil:
    """Give entries their new places, and move those below `middle` to the front, keeping both in order."""
    cdef Entry lowest = entries[0], entry = entries[count - 1]
    cdef Py_ssize_t i = count - 1, n_spare = 0
    while entry.rank != lowest.rank:
        entry.place = moved[entry.place]
        # Write to both sides and keep one: a branch here would be mispredicted half of the time.
        entries[i + n_spare] = entry
        spare[count - 1 - n_spare] = entry
        n_spare += entry.place < middle
        i -= 1
        entry = entries[i]
    if n_spare:
        memcpy(entries + n_left - n_spare, spare + count - n_spare, n_spare * sizeof(Entry))
        for i in range(max(n_left, i + 1), i + 1 + n_spare):
            entries[i] = lowest


cdef inline Py_ssize_t list_missing_last(
    const double* values, Py_ssize_t start, Py_ssize_t stop, Entry* entries
) noexcept nogil:
    """List places start..stop with the missing values last; return how many are present."""
    cdef Py_ssize_t place, n_present = 0, end = stop - start
    for place in range(start, stop):
        if values[place] == values[place]:
            entries[n_present].place = place
            n_present += 1
        else:
            end -= 1
            entries[end] = Entry(MISSING, place)
    return n_present


cdef inline void sort_by_value(
    const double* values, Entry* entries, Py_ssize_t count, Entry* spare, int level
) noexcept nogil:
    """Sort entries by `values[place]`, none of them NaN, and rank them. Pass 0 as `level`."""
    cdef Py_ssize_t first = 0, last
    cdef bint exact
    if count <= SHORT_LIST:
        insertion_sort(values, entries, count)
        rank_sorted(values, entries, 0, count)
        return
    radix_sort(entries, count, write_keys(values, entries, count, level, &exact), spare)
    while not exact and first < count:
        # Different values may share a key, so each run of equal keys is sorted again on a finer scale.
        last = first + 1
        while last < count and entries[last].rank == entries[first].rank:
            last += 1
        if last - first > 1:
            sort_by_value(values, entries + first, last - first, spare, level + 1)
        rank_sorted(values, entries, first, last)
        first = last


cdef inline void rank_sorted(
    const double* values, Entry* entries, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t rank = first
    for i in range(first, last):
        if i > first:
            rank += values[entries[i].place] != values[entries[i - 1].place]
        entries[i].rank = rank


cdef inline void insertion_sort(const double* values, Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, hole
    cdef Entry entry
    for i in range(1, count):
        entry, hole = entries[i], i
        while hole and values[entries[hole - 1].place] > values[entry.place]:
            entries[hole] = entries[hole - 1]
            hole -= 1
        entries[hole] = entry


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    """Return an integer that sorts as `value` does, the same for both zeros."""
    cdef int64_t bits = 0
    memcpy(&bits, &value, 8)
    cdef uint64_t sign = bits >> 63, top = <uint64_t>1 << 63
    return top + (((<uint64_t>bits & ~top) ^ sign) - sign)


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int length = 0
    while number:
        number >>= 1
        length += 1
    return length


cdef inline int digit_bits(Py_ssize_t count) noexcept nogil:
    """Return the widest digit whose counters cost no more to clear than the entries do to move."""
    return min(bit_length(count), <int>DIGIT_BITS)


cdef inline int write_keys(
    const double* values, Entry* entries, Py_ssize_t count, int level, bint* exact
) noexcept nogil:
    """Set each rank to a short key that never falls as the value rises; return the keys' width in bits.

    `exact` is set if different values are known to have different keys.
    """
    cdef int n_bits = min(digit_bits(count) * (2 if count < LONG_LIST else 3), <int>KEY_BITS), shift
    cdef double low = INFINITY, high = -INFINITY, value
    cdef Py_ssize_t i
    cdef int64_t key, n_inexact = 0
    for i in range(count):
        low, high = min(values[entries[i].place], low), max(values[entries[i].place], high)
    cdef double scale = ((1 << n_bits) - 1) / (high - low)
    exact[0] = low == high
    if low == high or (level == 0 and scale >= 1 and floor(low) == low and floor(high) == high):
        # Counts and codes are common, and need far fewer digits.
        for i in range(count):
            value = values[entries[i].place]
            entries[i].rank = key = <int64_t>(value - low)
            n_inexact += low + key != value
        if not n_inexact:
            exact[0] = True
            return bit_length(<int64_t>(high - low))
    if level < EVEN_LEVELS and 0 < scale < INFINITY:
        for i in range(count):
            entries[i].rank = <int64_t>((values[entries[i].place] - low) * scale)
        return n_bits
    # Values of very different sizes. Each level now uses up some of their 64 bits, which bounds the depth.
    shift = max(0, bit_length(ordered_bits(high) - ordered_bits(low)) - n_bits)
    for i in range(count):
        entries[i].rank = (ordered_bits(values[entries[i].place]) - ordered_bits(low)) >> shift
    return n_bits


cdef inline void radix_sort(Entry* entries, Py_ssize_t count, int n_bits, Entry* spare) noexcept nogil:
    """Sort by rank, one digit a pass from the lowest; equal ranks keep their order."""
    if not n_bits:
        return
    cdef uint32_t[1 << DIGIT_BITS] starts
    cdef int n_digits = (n_bits - 1) // digit_bits(count) + 1
    cdef int width = (n_bits - 1) // n_digits + 1, digit, shift
    cdef uint32_t mask = (1 << width) - 1, bucket, filled, size
    cdef Entry* source = entries
    cdef Entry* target = spare
    cdef Py_ssize_t i
    for digit in range(n_digits):
        shift = digit * width
        memset(starts, 0, sizeof(uint32_t) << width)
        for i in range(count):
            starts[source[i].rank >> shift & mask] += 1
        filled = 0
        for bucket in range(mask + 1):
            size = starts[bucket]
            starts[bucket] = filled
            filled += size
        for i in range(count):
            bucket = source[i].rank >> shift & mask
            filled = starts[bucket]
            starts[bucket] = filled + 1
            target[filled] = source[i]
        source, target = target, source
    if source != entries:
        memcpy(entries, source, count * sizeof(Entry))
