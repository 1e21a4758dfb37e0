"""A node while the tree grows, and the sums over its rows that the scans need."""

from libc.math cimport fabs, log
from libc.stdint cimport uint32_t, uint64_t

from tree.scans cimport Slot
from tree.sorted_lists cimport Entry, list_missing_last, sort_by_value


cdef enum Criterion:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR


cdef struct Split:
    double gain
    # Negative while no split is known.
    Py_ssize_t column
    Py_ssize_t n_right
    bint missing_left


cdef struct Node:
    # Its rows are at places start..stop. Its children are nodes `left` and `left + 1`; a leaf's `left` is 0.
    Py_ssize_t start, stop, depth, left, n_slots
    uint64_t seed
    # `loss` is weight times impurity, summed over outputs, with natural logarithms.
    double weight, loss, threshold
    # The range that monotonic constraints leave for its prediction.
    double lowest, highest
    # The size of the numbers in a score, and so of their rounding errors; and a `Scan` field of that name.
    double magnitude, most_per_weight
    bint pure
    Split split


cdef struct Rows:
    Criterion criterion
    Py_ssize_t n_outputs
    # By row of X. Classes are numbered on from one output to the next. `row_weights` may be NULL.
    const Py_ssize_t* classes
    const double* targets
    const double* row_weights
    # By place. A node's slot totals start at its first place times `n_outputs`.
    Py_ssize_t* row
    double* weights
    uint32_t* slots
    double* amounts
    double* totals


cdef struct Scratch:
    # One thread's memory. Between uses `columns` is 0, 1, 2... and `slot_of_class` is all -1.
    Entry* listed
    Entry* spare
    double* values
    double* median_sums
    unsigned char* forbidden
    Py_ssize_t* waiting
    Py_ssize_t* columns
    Py_ssize_t* swaps
    Py_ssize_t* slot_of_class
    Slot* sums
    uint32_t* changed
    # Node numbers that this thread may use, and how many it has used.
    Py_ssize_t next_node, end_node, n_made


cdef inline double weight_at(const Rows* rows, Py_ssize_t place) noexcept nogil:
    return rows.weights[place] if rows.row_weights else 1


cdef inline bint is_one_sum(const Rows* rows, const Node* node) noexcept nogil:
    """Say whether one running sum is enough to score this node's cuts."""
    return rows.n_outputs == 1 and (
        rows.criterion == SQUARED_ERROR or (rows.criterion == GINI and node.n_slots == 2)
    )


cdef inline void describe(Rows* rows, Node* node, double* prediction, Scratch* scratch) noexcept nogil:
    """Work out a node's weight and loss, its rows' slots and amounts, and a regressor's prediction."""
    cdef Py_ssize_t place, output
    cdef double weight = node.stop - node.start
    if rows.row_weights:
        weight = 0
        for place in range(node.start, node.stop):
            rows.weights[place] = rows.row_weights[rows.row[place]]
            weight += rows.weights[place]
    node.weight, node.loss, node.magnitude, node.most_per_weight = weight, 0, 0, 0
    if rows.classes:
        describe_classes(rows, node, scratch.slot_of_class)
        return
    node.n_slots, node.pure = rows.n_outputs, True
    for output in range(rows.n_outputs):
        if rows.criterion == ABSOLUTE_ERROR:
            prediction[output] = describe_median(rows, node, output, scratch)
        else:
            prediction[output] = describe_mean(rows, node, output)


cdef inline void describe_classes(Rows* rows, Node* node, Py_ssize_t* slot_of_class) noexcept nogil:
    """Only classes that are present get a slot, so a small node costs little however many there are."""
    cdef Py_ssize_t n_outputs = rows.n_outputs, place, k, label, slot, n_slots = 0
    cdef double* totals = rows.totals + node.start * n_outputs
    cdef double share
    for place in range(node.start, node.stop):
        for k in range(n_outputs):
            label = rows.classes[rows.row[place] * n_outputs + k]
            if slot_of_class[label] < 0:
                slot_of_class[label], totals[n_slots] = n_slots, 0
                n_slots += 1
            slot = slot_of_class[label]
            rows.slots[place * n_outputs + k] = slot
            rows.amounts[place * n_outputs + k] = weight_at(rows, place)
            totals[slot] += weight_at(rows, place)
    slot, place = 0, node.start
    while slot < n_slots:
        for k in range(n_outputs):
            label = rows.classes[rows.row[place] * n_outputs + k]
            slot += slot_of_class[label] >= 0
            slot_of_class[label] = -1
        place += 1

    node.n_slots, node.pure = n_slots, n_slots == n_outputs
    for slot in range(n_slots):
        share = totals[slot] / node.weight
        if 0 < share < 1:
            node.loss += totals[slot] * (1 - share if rows.criterion == GINI else -log(share))
    node.most_per_weight = n_outputs
    node.magnitude = n_outputs * node.weight * (1 if rows.criterion == GINI else 16)
    if is_one_sum(rows, node):
        share = totals[1] / node.weight
        for place in range(node.start, node.stop):
            rows.amounts[place] *= rows.slots[place] - share


cdef inline double mean_offset(const Rows* rows, const Node* node, Py_ssize_t output) noexcept nogil:
    """Return the node's mean target less its first, which keeps the digits that a far origin would take."""
    cdef const double* targets = rows.targets + output
    cdef double origin = targets[rows.row[node.start] * rows.n_outputs], total = 0
    cdef Py_ssize_t place
    for place in range(node.start + 1, node.stop):
        total += weight_at(rows, place) * (targets[rows.row[place] * rows.n_outputs] - origin)
    return total / node.weight


cdef inline double describe_mean(Rows* rows, Node* node, Py_ssize_t output) noexcept nogil:
    cdef Py_ssize_t n_outputs = rows.n_outputs, place, cell
    cdef double origin = rows.targets[rows.row[node.start] * n_outputs + output]
    cdef double offset = mean_offset(rows, node, output), target, error, amount
    cdef double loss = 0, total = 0, largest = 0
    cdef bint pure = True
    for place in range(node.start, node.stop):
        target, cell = rows.targets[rows.row[place] * n_outputs + output], place * n_outputs + output
        pure &= target == origin
        if rows.criterion == POISSON:
            amount = weight_at(rows, place) * target
            loss += amount * log(target / (origin + offset)) if amount > 0 else 0
            total += amount
        else:
            error = target - origin - offset
            amount = weight_at(rows, place) * error
            loss += amount * error
            largest = max(largest, error * error)
        rows.slots[cell], rows.amounts[cell] = output, amount
    rows.totals[node.start * n_outputs + output] = total
    node.pure &= pure
    node.loss += max(loss, 0)
    node.magnitude += 16 * total if rows.criterion == POISSON else loss
    node.most_per_weight += largest
    return origin + offset


cdef inline double describe_median(
    Rows* rows, Node* node, Py_ssize_t output, Scratch* scratch
) noexcept nogil:
    """A row's slot is its position by target, and the totals are the sorted targets less their median."""
    cdef Py_ssize_t n_outputs = rows.n_outputs, count = node.stop - node.start, place, i, middle = 0
    cdef double* values = scratch.values
    cdef Entry* order = scratch.listed
    for place in range(node.start, node.stop):
        values[place] = rows.targets[rows.row[place] * n_outputs + output]
    list_missing_last(values, node.start, node.stop, order)
    sort_by_value(values, order, count, scratch.spare, 0)

    cdef double below = weight_at(rows, order[0].place), half = node.weight / 2
    while below < half * (1 - 1e-13) and middle < count - 1:
        middle += 1
        below += weight_at(rows, order[middle].place)
    cdef double median = values[order[middle].place]
    if below <= half * (1 + 1e-13) and middle < count - 1:
        median = (median + values[order[middle + 1].place]) / 2

    for i in range(count):
        place = order[i].place
        rows.slots[place * n_outputs + output] = i
        rows.totals[node.start * n_outputs + output * count + i] = values[place] - median
        node.loss += weight_at(rows, place) * fabs(values[place] - median)
    node.pure &= order[0].rank == order[count - 1].rank
    node.magnitude = node.loss
    return median
