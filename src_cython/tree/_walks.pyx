"""Walks over a finished tree, whose nodes are numbered so that children come after their parent."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

import numpy as np

cdef enum:
    # Rows that walk down together, so that their loads overlap. Few enough to stay in cache meanwhile.
    BATCH = 256
    # Levels between droppings of the rows that have arrived, which make each row wait for the last.
    LEVELS = 3
    # A walk reads little of a column-major table wider than this, so it is checked in the order of memory.
    FEW_COLUMNS = 48


cdef struct Step:
    double threshold
    # Left, then right. A leaf points to itself.
    uint32_t[2] next
    uint32_t column, missing_right


cdef class Router:
    """A tree laid out for sending rows to their leaves."""

    cdef object memory
    cdef Step* steps
    cdef Py_ssize_t n_columns

    def __cinit__(
        self, const Py_ssize_t[:] left, const Py_ssize_t[:] right, const Py_ssize_t[:] column,
        const double[:] threshold, const unsigned char[:] missing_left, Py_ssize_t n_columns,
    ):
        cdef Py_ssize_t node, count = len(left)
        cdef unsigned char[::1] memory = np.zeros(max(count, 1) * sizeof(Step), np.uint8)
        if not 0 < count == len(right) == len(column) == len(threshold) == len(missing_left):
            raise ValueError("The tree's arrays are empty or differ in length.")
        self.memory, self.steps, self.n_columns = memory, <Step*>&memory[0], n_columns
        for node in range(count):
            if left[node] == -1:
                self.steps[node].next[0] = self.steps[node].next[1] = node
                continue
            if not (node < left[node] < right[node] < count and 0 <= column[node] < n_columns):
                raise ValueError(f"Node {node} of the tree names a child or column that it cannot have.")
            self.steps[node].threshold, self.steps[node].column = threshold[node], column[node]
            self.steps[node].next[0], self.steps[node].next[1] = left[node], right[node]
            self.steps[node].missing_right = not missing_left[node]

    def route(self, X, Py_ssize_t[::1] leaves, Py_ssize_t start, Py_ssize_t stop):
        """Write the leaf of rows start..stop; return False if their share of X may hold an infinity."""
        if X.shape[1] != self.n_columns:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_columns}.")
        if X.itemsize == 4:
            return route_rows[float](self.steps, X, &leaves[0], start, stop)
        return route_rows[double](self.steps, X, &leaves[0], start, stop)


cdef bint route_rows(
    const Step* steps, const cython.floating[:, :] X, Py_ssize_t* leaves, Py_ssize_t start, Py_ssize_t stop
) noexcept:
    cdef Py_ssize_t row_step = X.strides[0] // sizeof(cython.floating), n_columns = X.shape[1]
    cdef Py_ssize_t column_step = X.strides[1] // sizeof(cython.floating), count, column
    cdef const cython.floating* rows
    cdef bint finite = True
    with nogil:
        while start < stop:
            count, rows = min(stop - start, <Py_ssize_t>BATCH), &X[start, 0]
            if row_step == 1 and n_columns <= FEW_COLUMNS:
                for column in range(n_columns):
                    finite &= has_no_infinity(rows + column * column_step, count)
            else:
                finite &= has_no_infinity(&X[0, 0] + start * n_columns, count * n_columns)
            walk(steps, rows, row_step, column_step, count, leaves + start)
            start += count
    return finite


cdef inline bint has_no_infinity(const cython.floating* values, Py_ssize_t count) noexcept nogil:
    """Look for an infinity's top 32 bits, which any CPU does in vectors. A false alarm is harmless."""
    cdef const uint32_t* words = <const uint32_t*>values
    cdef uint32_t infinity = 0x7F800000 if cython.floating is float else 0x7FF00000, found = 0
    cdef Py_ssize_t i
    for i in range(count * <Py_ssize_t>(sizeof(cython.floating) // 4)):
        found |= (words[i] & 0x7FFFFFFFU) == infinity
    return not found


cdef inline void walk(
    const Step* steps, const cython.floating* X, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t count, Py_ssize_t* leaves,
) noexcept nogil:
    """Move all rows down a level at a time, with no branch on the data, dropping those that arrive."""
    cdef uint32_t[BATCH] walking, at
    cdef Py_ssize_t i, kept
    cdef uint32_t row, node
    cdef const Step* step
    cdef double value
    for i in range(count):
        walking[i], at[i] = i, 0
    while count:
        for _ in range(LEVELS):
            for i in range(count):
                step = &steps[at[i]]
                value = X[walking[i] * row_step + step.column * column_step]
                at[i] = step.next[(value > step.threshold) | ((value != value) & step.missing_right)]
        kept = 0
        for i in range(count):
            row, node = walking[i], at[i]
            leaves[row], walking[kept], at[kept] = node, row, node
            kept += steps[node].next[0] != node
        count = kept


def node_depths(const Py_ssize_t[:] left, const Py_ssize_t[:] right):
    """Return each node's depth and its parent, which for the root is -1."""
    cdef Py_ssize_t[::1] depth = np.zeros(len(left), np.intp), parent = np.full(len(left), -1, np.intp)
    cdef Py_ssize_t node
    with cython.boundscheck(True):
        for node in range(len(left)):
            if left[node] > 0:
                depth[left[node]] = depth[right[node]] = depth[node] + 1
                parent[left[node]] = parent[right[node]] = node
    return depth.base, parent.base


def write_paths(const Py_ssize_t[:] parent, const Py_ssize_t[:] leaves, const Py_ssize_t[:] ends):
    """Return the nodes from the root to each leaf, laid end to end; path i stops at `ends[i]`."""
    cdef Py_ssize_t[::1] paths = np.empty(ends[len(ends) - 1], np.intp)
    cdef Py_ssize_t row, node, position
    with cython.boundscheck(True):
        for row in range(len(leaves)):
            node, position = leaves[row], ends[row]
            while node >= 0:
                position -= 1
                paths[position], node = node, parent[node]
    return paths.base


def weakest_links(const Py_ssize_t[:] left, const Py_ssize_t[:] right, const double[:] cost):
    """Return the alpha at which each node becomes a leaf, and the rise in total cost when it does.

    Alpha is infinite for a leaf, and for a node that goes only when an ancestor does. Bottom-up, a node
    takes in the strongest links below it for as long as they would outlast it. They wait in skew heaps.
    """
    cdef Py_ssize_t count = len(left), node, top
    cdef double[::1] alpha = np.full(count, INFINITY), rise = np.zeros(count), links = np.ones(count)
    cdef Py_ssize_t[::1] heap = np.full(count, -1, np.intp)
    cdef Py_ssize_t[:, ::1] below = np.full((count, 2), -1, np.intp)
    for node in range(count - 1, -1, -1):
        if left[node] < 0:
            continue
        rise[node] = max(cost[node] - cost[left[node]] - cost[right[node]], 0)
        top = meld(heap[left[node]], heap[right[node]], &alpha[0], &below[0, 0])
        while top >= 0 and alpha[top] >= rise[node] / links[node]:
            rise[node] += rise[top]
            links[node] += links[top]
            alpha[top] = INFINITY
            top = meld(below[top, 0], below[top, 1], &alpha[0], &below[0, 0])
        alpha[node], below[node, 0], heap[node] = rise[node] / links[node], top, node
    return alpha.base, rise.base


cdef Py_ssize_t meld(Py_ssize_t a, Py_ssize_t b, const double* key, Py_ssize_t* below) noexcept:
    """Join two skew heaps with the largest key on top; -1 is an empty one."""
    cdef Py_ssize_t top = -1
    cdef Py_ssize_t* hole = &top
    while a >= 0 and b >= 0:
        if key[a] < key[b]:
            a, b = b, a
        hole[0] = a
        hole = &below[2 * a]
        a = hole[1]
        hole[1] = hole[0]
    hole[0] = max(a, b)
    return top


def reachable(const Py_ssize_t[:] left, const Py_ssize_t[:] right):
    """Return a mask of the nodes that the root leads to."""
    cdef unsigned char[::1] reached = np.zeros(len(left), np.uint8)
    cdef Py_ssize_t node
    reached[0] = True
    for node in range(len(left)):
        if reached[node] and left[node] > 0:
            reached[left[node]] = reached[right[node]] = True
    return reached.base.view(bool)
