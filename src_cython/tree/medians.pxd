"""The scan for absolute error, which needs each side's weighted median.

A Fenwick tree over the node's sorted targets holds running sums of weight and of weighted target, so
moving a row and finding the median both take log n steps.
"""

from libc.string cimport memset

from tree.scans cimport Scan, allowed
from tree.sorted_lists cimport Entry, bit_length


cdef inline void scan_medians(Scan* scan, const Entry* top, double loss, double* memory) noexcept nogil:
    """Scan a node whose own loss is `loss`. `memory` has room for 3 * (count + 1) numbers."""
    cdef double* losses = memory
    cdef double right = 0, gain
    cdef Py_ssize_t n_right = 0, output
    memset(losses, 0, (scan.count + 1) * sizeof(double))
    for output in range(scan.n_outputs):
        add_side_losses(scan, top, output, 1, losses, memory + scan.count + 1)
        add_side_losses(scan, top, output, -1, losses, memory + scan.count + 1)
    while top[-n_right].rank != scan.lowest:
        right += weight_of(scan, top[-n_right].place)
        n_right += 1
        # Whole ranges of cuts tie here. Nudging towards the most even one keeps the tree shallow.
        gain = loss - losses[n_right] + 1e3 * scan.margin * min(right, scan.weight - right) / scan.weight
        if top[-n_right].rank != top[1 - n_right].rank and gain > scan.gain + scan.margin:
            if allowed(scan, n_right, right):
                scan.gain, scan.n_right = gain, n_right


cdef inline double weight_of(const Scan* scan, Py_ssize_t place) noexcept nogil:
    return scan.weights[place] if scan.weights else 1


cdef inline void add_side_losses(
    const Scan* scan, const Entry* entry, Py_ssize_t output, double sign, double* losses, double* sums
) noexcept nogil:
    """Add the loss of each cut's right side (`sign` 1) or left side (-1) to `losses`."""
    cdef const double* targets = scan.totals + output * scan.count
    cdef Py_ssize_t count = scan.count, place, cell, above
    cdef double weight, target, side_weight = 0, side_total = 0
    memset(sums, 0, 2 * (count + 1) * sizeof(double))
    if sign < 0:
        for place in range(scan.start, scan.start + count):
            cell, weight = scan.slots[place * scan.n_outputs + output] + 1, weight_of(scan, place)
            sums[2 * cell], sums[2 * cell + 1] = weight, weight * targets[cell - 1]
            side_weight += weight
            side_total += weight * targets[cell - 1]
        for cell in range(1, count):
            above = cell + (cell & -cell)
            if above <= count:
                sums[2 * above] += sums[2 * cell]
                sums[2 * above + 1] += sums[2 * cell + 1]
    while entry.rank != scan.lowest:
        cell = scan.slots[entry.place * scan.n_outputs + output] + 1
        weight, target = sign * weight_of(scan, entry.place), targets[cell - 1]
        side_weight += weight
        side_total += weight * target
        while cell <= count:
            sums[2 * cell] += weight
            sums[2 * cell + 1] += weight * target
            cell += cell & -cell
        entry -= 1
        losses += 1
        if entry[0].rank != entry[1].rank:
            losses[0] += loss_about_median(sums, targets, count, side_weight, side_total)


cdef inline double loss_about_median(
    const double* sums, const double* targets, Py_ssize_t count, double weight, double total
) noexcept nogil:
    cdef Py_ssize_t n_below = 0, span = <Py_ssize_t>1 << bit_length(count) >> 1, cell
    cdef double weight_below = 0, total_below = 0
    cdef bint take
    while span:
        cell = min(n_below + span, count)
        take = (cell < count) & (2 * (weight_below + sums[2 * cell]) < weight)
        cell *= take  # Cell 0 holds zeros, which saves an unpredictable branch.
        n_below += span * take
        weight_below += sums[2 * cell]
        total_below += sums[2 * cell + 1]
        span >>= 1
    return total - 2 * total_below + targets[n_below] * (2 * weight_below - weight)
