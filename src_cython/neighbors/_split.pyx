"""Growing a k-d tree. Points are stored column by column, and move so that a node's are adjacent."""

from cython cimport floating
from libc.stdlib cimport qsort

# The entries of a node. Its second child follows its first.
cdef enum:
    START, STOP, CHILD

# In place of a child: a leaf, and a leaf of any size whose points are all equal.
cdef enum:
    LEAF = -1
    COPIES = -2

# Misplaced points are listed this many at a time, on the stack.
cdef enum:
    BATCH = 256


cdef struct Cut:
    Py_ssize_t column
    double value


cdef Cut choose_cut(
    const floating[:, ::1] columns, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t stride
) noexcept nogil:
    """Cut the widest column of a sample at its mean. The column is -1 if the sample is constant."""
    cdef Cut cut = Cut(-1, 0)
    cdef Py_ssize_t column, i, count = (stop - start + stride - 1) // stride
    cdef double value, low, high, mean, widest = 0, share = 1.0 / count
    for column in range(columns.shape[0]):
        low = high = columns[column, start]
        mean = 0
        for i in range(count):
            value = columns[column, start + i * stride]
            low, high = min(low, value), max(high, value)
            mean += value * share
        if high - low > widest:
            widest = high - low
            mean = <floating>mean
            # Both sides must get a point, whatever the rounding.
            cut = Cut(column, mean if low < mean <= high else high)
    return cut


cdef Py_ssize_t partition(
    floating[:, ::1] columns, Py_ssize_t[::1] ids, Py_ssize_t start, Py_ssize_t stop, Cut cut
) noexcept nogil:
    """Move the points below the cut to the front, and return where the others start."""
    cdef floating* keys = &columns[cut.column, 0]
    cdef floating* values
    cdef floating value = <floating>cut.value
    cdef Py_ssize_t[BATCH] lefts, rights
    cdef Py_ssize_t i, column, n_left, n_right, middle = start
    for i in range(start, stop):
        middle += keys[i] < value
    cdef Py_ssize_t left = start, right = middle
    while left < middle:
        # Every position is written and only the misplaced are counted, so no branch hangs on the data.
        n_left = n_right = 0
        while left < middle and n_left < BATCH:
            lefts[n_left] = left
            n_left += keys[left] >= value
            left += 1
        while n_right < n_left:
            rights[n_right] = right
            n_right += keys[right] < value
            right += 1
        for column in range(columns.shape[0]):
            values = &columns[column, 0]
            for i in range(n_left):
                values[lefts[i]], values[rights[i]] = values[rights[i]], values[lefts[i]]
        for i in range(n_left):
            ids[lefts[i]], ids[rights[i]] = ids[rights[i]], ids[lefts[i]]
    return middle


cdef int compare_ids(const void* a, const void* b) noexcept nogil:
    cdef Py_ssize_t first = (<const Py_ssize_t*>a)[0], second = (<const Py_ssize_t*>b)[0]
    return (first > second) - (first < second)


def grow(floating[:, ::1] columns, Py_ssize_t[::1] ids, Py_ssize_t[:, ::1] nodes, Py_ssize_t leaf_size):
    """Split the leaf `nodes[0]` until no leaf passes `leaf_size` or `nodes` is full; return their number."""
    cdef Py_ssize_t start, stop, middle, node = 0, count = 1
    cdef Cut cut
    with nogil:
        while node < count and count + 2 <= nodes.shape[0]:
            start, stop = nodes[node, START], nodes[node, STOP]
            if stop - start > leaf_size:
                cut = choose_cut[floating](
                    columns, start, stop, (stop - start) // (12 if stop - start < 512 else 64) | 1
                )
                if cut.column < 0:
                    cut = choose_cut[floating](columns, start, stop, 1)
                if cut.column < 0:
                    nodes[node, CHILD] = COPIES
                    qsort(&ids[start], stop - start, sizeof(Py_ssize_t), compare_ids)
                else:
                    middle = partition(columns, ids, start, stop, cut)
                    nodes[node, CHILD] = count
                    nodes[count, START], nodes[count, STOP] = start, middle
                    nodes[count + 1, START], nodes[count + 1, STOP] = middle, stop
                    nodes[count, CHILD] = nodes[count + 1, CHILD] = LEAF
                    count += 2
            node += 1
    return count


def fit_boxes(
    const floating[:, ::1] columns,
    const Py_ssize_t[:, ::1] nodes,
    floating[:, :, ::1] boxes,
    Py_ssize_t[::1] heights,
    Py_ssize_t first,
    Py_ssize_t last,
):
    """Write the lowest and highest corners and the heights of nodes first..last, given the later ones'."""
    cdef Py_ssize_t node, child, column, i
    cdef floating low, high
    with nogil:
        for node in range(last - 1, first - 1, -1):
            child = nodes[node, CHILD]
            heights[node] = 1 + (max(heights[child], heights[child + 1]) if child >= 0 else 0)
            for column in range(columns.shape[0]):
                if child >= 0:
                    low = min(boxes[child, 0, column], boxes[child + 1, 0, column])
                    high = max(boxes[child, 1, column], boxes[child + 1, 1, column])
                else:
                    low = high = columns[column, nodes[node, START]]
                    for i in range(nodes[node, START], nodes[node, STOP]):
                        low, high = min(low, columns[column, i]), max(high, columns[column, i])
                boxes[node, 0, column], boxes[node, 1, column] = low, high
