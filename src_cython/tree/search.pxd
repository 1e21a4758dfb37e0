"""Choosing a node's split: which columns to try, where missing values go, and which scan to run."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from tree.medians cimport scan_medians
from tree.nodes cimport (
    ABSOLUTE_ERROR, ENTROPY, GINI, POISSON, Node, Rows, Scratch, Split, is_one_sum, weight_at
)
from tree.scans cimport Scan, scan_any, scan_gini, scan_one_sum
from tree.sorted_lists cimport MISSING, Entry, list_missing_last, sort_by_value


cdef struct Problem:
    const char* X
    Py_ssize_t row_stride, column_stride, n_rows, n_columns
    bint single, random_cuts
    Py_ssize_t max_depth, min_split, min_leaf, max_features
    double min_weight, min_gain
    # By column: 1 if predictions must rise with it, -1 if they must fall. May be NULL.
    const signed char* directions
    const double* x_log_x
    Rows rows
    # One sorted list a column, each node's part at its own places. NULL if lists are sorted when needed.
    Entry* lists


cdef inline double value_at(const Problem* problem, Py_ssize_t place, Py_ssize_t column) noexcept nogil:
    cdef const char* cell = problem.X + problem.rows.row[place] * problem.row_stride
    cell += column * problem.column_stride
    return (<const float*>cell)[0] if problem.single else (<const double*>cell)[0]


cdef inline uint64_t random_bits(uint64_t seed, uint64_t draw) noexcept nogil:
    """Return SplitMix64's numbered draw. Seeds pass from parent to child, so threads change nothing."""
    cdef uint64_t mixed = seed + (draw + 1) * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9ULL
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBULL
    return mixed ^ (mixed >> 31)


cdef inline double margin(const Node* node) noexcept nogil:
    """Return how close two gains must be to count as tied: several hundred rounding errors."""
    return 1e-13 * node.magnitude


cdef inline const Entry* sorted_list(
    const Problem* problem, const Node* node, Py_ssize_t column, Scratch* scratch, double* cut
) noexcept nogil:
    """Return the node's list for a column. With random cuts it has two ranks, either side of `cut`."""
    if problem.lists:
        return problem.lists + column * problem.n_rows + node.start
    cdef Py_ssize_t place, n_present
    for place in range(node.start, node.stop):
        scratch.values[place] = value_at(problem, place, column)
    n_present = list_missing_last(scratch.values, node.start, node.stop, scratch.listed)
    if problem.random_cuts:
        cut[0] = cut_at_random(scratch, n_present, (random_bits(~node.seed, column) >> 11) * 2.0**-53)
    else:
        sort_by_value(scratch.values, scratch.listed, n_present, scratch.spare, 0)
    return scratch.listed


cdef inline double cut_at_random(Scratch* scratch, Py_ssize_t count, double share) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY, cut
    cdef Py_ssize_t i, n_left = 0
    cdef Entry entry
    for i in range(count):
        low = min(low, scratch.values[scratch.listed[i].place])
        high = max(high, scratch.values[scratch.listed[i].place])
    cut = (1 - share) * low + share * high
    cut = cut if low <= cut < high else low
    for i in range(count):
        entry = scratch.listed[i]
        entry.rank = scratch.values[entry.place] > cut
        scratch.listed[n_left] = scratch.spare[i - n_left] = entry
        n_left += 1 - entry.rank
    memcpy(scratch.listed + n_left, scratch.spare, (count - n_left) * sizeof(Entry))
    return cut


cdef inline Py_ssize_t count_missing(const Entry* entries, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_missing = 0
    while n_missing < count and entries[count - 1 - n_missing].rank == MISSING:
        n_missing += 1
    return n_missing


cdef inline double response(const Rows* rows, Py_ssize_t place) noexcept nogil:
    """Return what a monotonic constraint averages: the target, or 1 for the second class."""
    return rows.classes[rows.row[place]] if rows.classes else rows.targets[rows.row[place]]


cdef inline double mean_response(const Rows* rows, const Node* node) noexcept nogil:
    cdef Py_ssize_t place
    cdef double total = 0
    for place in range(node.start, node.stop):
        total += weight_at(rows, place) * response(rows, place)
    return total / node.weight


cdef inline void forbid_wrong_direction(
    const Rows* rows, const Node* node, const Entry* entry, Scan* scan, int direction,
    unsigned char* forbidden,
) noexcept nogil:
    """Mark the cuts whose two means are in the wrong order, or outside the node's range."""
    cdef double mean = mean_response(rows, node), right = 0, excess = 0, low, high
    cdef double slack = 1e-14 * fabs(mean)  # For rounding; predictions are clipped to their range later.
    scan.forbidden = forbidden
    while entry.rank != scan.lowest:
        right += weight_at(rows, entry.place)
        excess += weight_at(rows, entry.place) * (response(rows, entry.place) - mean)
        low, high = mean - excess / (node.weight - right), mean + excess / right
        if direction < 0:
            low, high = high, low
        entry -= 1
        forbidden += 1
        forbidden[0] = low < node.lowest - slack or high > node.highest + slack or low > high + slack


cdef inline bint scan_list(
    const Problem* problem, const Node* node, Py_ssize_t column, const Entry* top, Scan* scan,
    Scratch* scratch,
) noexcept nogil:
    """Run the quickest scan that suits the node; say whether it found a better cut."""
    cdef const Rows* rows = &problem.rows
    cdef double factor = 2 if rows.criterion == GINI else 1
    scan.n_right = 0
    scan.forbidden = NULL
    if problem.directions and problem.directions[column]:
        forbid_wrong_direction(rows, node, top, scan, problem.directions[column], scratch.forbidden)
    if is_one_sum(rows, node):
        if scan.weights:
            scan_one_sum[double](scan, top, factor, 0)
        else:
            scan_one_sum[int64_t](scan, top, factor, 0)
    elif rows.criterion == GINI and rows.n_outputs == 1:
        if scan.weights:
            scan_gini(scan, top, <double*>scratch.sums)
        else:
            scan_gini(scan, top, <int64_t*>scratch.sums)
    elif rows.criterion == ABSOLUTE_ERROR:
        scan_medians(scan, top, node.loss, scratch.median_sums)
    else:
        scan_any(scan, top, rows.criterion in (ENTROPY, POISSON), scratch.sums, scratch.changed)
    return scan.n_right > 0


cdef inline void try_column(
    const Problem* problem, const Node* node, Py_ssize_t column, Scan* scan, Split* best, Scratch* scratch
) noexcept nogil:
    cdef double cut
    cdef const Entry* entries = sorted_list(problem, node, column, scratch, &cut)
    cdef const Entry* top = entries + scan.count - 1
    scan.lowest = entries[0].rank
    if top.rank == scan.lowest:
        return
    if scan_list(problem, node, column, top, scan, scratch):
        best[0] = Split(scan.gain, column, scan.n_right, False)
    if top.rank == MISSING:
        # Missing values stay on the left if the scan starts below them.
        if scan_list(problem, node, column, top - count_missing(entries, scan.count), scan, scratch):
            best[0] = Split(scan.gain, column, scan.n_right, True)


cdef inline Scan start_scan(const Problem* problem, const Node* node) noexcept nogil:
    cdef const Rows* rows = &problem.rows
    cdef Scan scan
    scan.count, scan.n_slots, scan.n_outputs = node.stop - node.start, node.n_slots, rows.n_outputs
    scan.weight, scan.most_per_weight = node.weight, node.most_per_weight
    scan.slots, scan.amounts, scan.weights = rows.slots, rows.amounts, rows.weights
    scan.totals = rows.totals + node.start * rows.n_outputs
    scan.x_log_x, scan.least_share = problem.x_log_x, 1e-13 if rows.criterion == POISSON else 0
    scan.start, scan.least_rows, scan.least_weight = node.start, problem.min_leaf, problem.min_weight
    scan.gain, scan.margin = -INFINITY, margin(node)
    return scan


cdef inline Split search(
    const Problem* problem, const Node* node, Py_ssize_t first, Py_ssize_t last, Scratch* scratch
) noexcept nogil:
    """Return the best split among positions first..last in the node's shuffle of the columns.

    Past position `max_features` it stops at the first column that has a split.
    """
    cdef Scan scan = start_scan(problem, node)
    cdef Split best = Split(-INFINITY, -1, 0, False)
    cdef Py_ssize_t* columns = scratch.columns
    cdef Py_ssize_t k = 0, other
    while k < last and best.gain < node.loss - scan.margin and (k < problem.max_features or best.column < 0):
        other = k + <Py_ssize_t>((random_bits(node.seed, k + 2) >> 32) * (problem.n_columns - k) >> 32)
        columns[k], columns[other] = columns[other], columns[k]
        scratch.swaps[k] = other
        if k >= first:
            try_column(problem, node, columns[k], &scan, &best, scratch)
        k += 1
    while k:
        k -= 1
        columns[k], columns[scratch.swaps[k]] = k, scratch.swaps[k]
    return best
