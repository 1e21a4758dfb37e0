"""Carrying out a split: its threshold, its two children, and their parts of the sorted lists."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from tree.nodes cimport Node, Scratch, describe
from tree.search cimport Problem, count_missing, margin, mean_response, random_bits, sorted_list, value_at
from tree.sorted_lists cimport Entry, partition


cdef inline bint may_split(const Problem* problem, const Node* node) noexcept nogil:
    return (
        not node.pure
        and node.depth < problem.max_depth
        and node.stop - node.start >= problem.min_split
        and node.weight >= 2 * problem.min_weight
    )


cdef inline bint is_worth_making(const Problem* problem, const Node* node) noexcept nogil:
    return node.split.column >= 0 and max(node.split.gain, 0) + margin(node) >= problem.min_gain


cdef inline double midpoint(double below, double above) noexcept nogil:
    """Return a threshold that `below` does not exceed and `above` does, also if no number lies between."""
    cdef double middle = below / 2 + above / 2
    return middle if below <= middle < above else below


cdef inline double highest_on_left(
    const Problem* problem, const Node* node, const Entry* entries, Py_ssize_t n_below,
    const uint32_t* on_left,
) noexcept nogil:
    cdef Py_ssize_t place = entries[n_below - 1].place
    if entries[n_below - 1].rank == entries[0].rank:
        # The lowest run has no places, but it is all that the left side has apart from missing values.
        place = node.start
        while not on_left[place] or isnan(value_at(problem, place, node.split.column)):
            place += 1
    return value_at(problem, place, node.split.column)


cdef inline void divide(
    Problem* problem, Node* node, Node* children, double* predictions, uint32_t* moved, Scratch* scratch
) noexcept nogil:
    """Set the node's threshold, note each row's new place in `moved`, and describe the two children."""
    cdef Py_ssize_t column = node.split.column, count = node.stop - node.start, i
    cdef const Entry* entries = sorted_list(problem, node, column, scratch, &node.threshold)
    cdef Py_ssize_t n_missing = count_missing(entries, count)
    cdef Py_ssize_t end = count - n_missing * node.split.missing_left, n_below = end - node.split.n_right
    for i in range(node.start, node.stop):
        moved[i] = True
    for i in range(n_below, end):
        moved[entries[i].place] = False
    if n_below == count - n_missing:
        node.threshold = INFINITY
    elif not problem.random_cuts:
        node.threshold = midpoint(
            highest_on_left(problem, node, entries, n_below, moved),
            value_at(problem, entries[n_below].place, column),
        )
    move_rows(problem.rows.row, node, moved, <Py_ssize_t*>scratch.values)

    for i in range(2):
        children[i] = node[0]
        children[i].depth, children[i].left, children[i].seed = node.depth + 1, 0, random_bits(node.seed, i)
    children[0].stop = children[1].start = node.stop - node.split.n_right
    for i in range(2):
        describe(&problem.rows, &children[i], predictions + i * problem.rows.n_outputs, scratch)
    if not n_missing:
        node.split.missing_left = children[0].weight > children[1].weight
    if problem.directions and problem.directions[column]:
        narrow_ranges(problem, node, children)


cdef inline void move_rows(
    Py_ssize_t* row, const Node* node, uint32_t* moved, Py_ssize_t* spare
) noexcept nogil:
    """Turn `moved` from 1 for left and 0 for right into new places, and move the rows there."""
    cdef Py_ssize_t place, left = node.start, right = node.stop - node.split.n_right, goes_left
    for place in range(node.start, node.stop):
        goes_left = moved[place]
        moved[place] = right + goes_left * (left - right)
        spare[moved[place]] = row[place]
        left += goes_left
        right += 1 - goes_left
    memcpy(row + node.start, spare + node.start, (node.stop - node.start) * sizeof(Py_ssize_t))


cdef inline void narrow_ranges(const Problem* problem, const Node* node, Node* children) noexcept nogil:
    """Keep all predictions on one side of a monotonic split below all those on the other."""
    cdef double middle = mean_response(&problem.rows, children) + mean_response(&problem.rows, children + 1)
    cdef bint rising = problem.directions[node.split.column] > 0
    children[not rising].highest = children[rising].lowest = min(max(middle / 2, node.lowest), node.highest)


cdef inline void divide_lists(
    const Problem* problem, const Node* node, const uint32_t* moved, Py_ssize_t first, Py_ssize_t last,
    Scratch* scratch,
) noexcept nogil:
    """Divide the node's part of the lists of columns first..last between its children."""
    cdef Py_ssize_t column, middle = node.stop - node.split.n_right
    cdef Entry* entries
    for column in range(first, last):
        entries = problem.lists + column * problem.n_rows + node.start
        partition(entries, node.stop - node.start, middle - node.start, moved, middle, scratch.spare)
