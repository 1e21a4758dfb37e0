"""Finding the best cut of one sorted list.

Each row adds an amount to a slot: its weight to its class's, or its weighted target to its output's.
With s a side's slot sums and w its weight, a side scores sum(s**2) / w for Gini and squared error, and
sum(s * log(s / w)) for entropy and Poisson. A cut's gain is both sides' score less the whole node's.

A scan starts with all rows on the left, and moves them to the right from `entry` down.
"""

from libc.math cimport log
from libc.stdint cimport int64_t, uint32_t

from tree.sorted_lists cimport Entry


cdef struct Scan:
    # The node. `slots`, `amounts` and `weights` go by place; `weights` is NULL when all are 1.
    Py_ssize_t start, count, n_slots, n_outputs
    double weight
    const uint32_t* slots
    const double* amounts
    const double* weights
    const double* totals
    # For logarithmic scores: x log x of whole numbers or NULL, and the share of each total that a side needs.
    const double* x_log_x
    double least_share
    # For squared scores: the most that a side can score per unit of weight.
    double most_per_weight
    # The list's lowest rank, where the scan ends.
    uint32_t lowest
    # What each side must have; and NULL, or the cuts to leave out, by the number of rows on the right.
    Py_ssize_t least_rows
    double least_weight
    const unsigned char* forbidden
    # A cut replaces the best only if it gains `margin` more, so that rounding never settles a tie.
    double gain, margin
    Py_ssize_t n_right


cdef struct Slot:
    double right, left_term, right_term
    bint changed


ctypedef fused Count:
    int64_t
    double


cdef inline bint allowed(const Scan* scan, Py_ssize_t n_right, double right) noexcept nogil:
    return (
        scan.least_rows <= n_right <= scan.count - scan.least_rows
        and min(right, scan.weight - right) >= scan.least_weight
        and right < scan.weight
        and not (scan.forbidden and scan.forbidden[n_right])
    )


cdef inline void scan_one_sum(Scan* scan, const Entry* entry, double factor, Count right) noexcept nogil:
    """Scan for squared error, or with `factor` 2 for Gini on two classes. Pass zero as `right`.

    The amounts add up to zero, so a right sum s gains s**2 * weight / (left * right).
    """
    cdef const double* amounts = scan.amounts
    cdef const Entry* top = entry
    cdef double scale = factor * scan.weight, bar = (scan.gain + scan.margin) / scale, total = 0, product
    cdef Count weight = <Count>scan.weight
    cdef uint32_t lowest = scan.lowest
    while entry.rank != lowest:
        total += amounts[entry.place]
        if Count is double:
            right += scan.weights[entry.place]
        else:
            right += 1
        entry -= 1
        product = right * (weight - right)
        # Multiplied out: only a new best pays for a division.
        if total * total > bar * product and entry[0].rank != entry[1].rank:
            if allowed(scan, top - entry, right):
                scan.gain, scan.n_right = total * total * scale / product, top - entry
                bar = (scan.gain + scan.margin) / scale


cdef inline void scan_gini(Scan* scan, const Entry* entry, Count* sums) noexcept nogil:
    """Scan for Gini on any number of classes. `sums` has room for two numbers a class."""
    cdef const uint32_t* slots = scan.slots
    cdef const Entry* top = entry
    cdef Count amount = 1, right = 0, left_squares = 0, right_squares = 0, step
    cdef Count* totals = sums + scan.n_slots
    cdef Py_ssize_t slot
    for slot in range(scan.n_slots):
        sums[slot], totals[slot] = 0, <Count>scan.totals[slot]
        left_squares += totals[slot] * totals[slot]
    cdef double weight = scan.weight, whole = left_squares / weight, bar = whole + scan.gain + scan.margin
    cdef double left, gain
    cdef uint32_t lowest = scan.lowest
    while entry.rank != lowest:
        slot = slots[entry.place]
        if Count is double:
            amount = scan.weights[entry.place]
        # One class changes, so each sum of squares changes by one term: (s + a)**2 - s**2.
        step = 2 * sums[slot] + amount
        right_squares += amount * step
        left_squares += amount * (step - 2 * totals[slot])
        sums[slot] += amount
        right += amount
        entry -= 1
        if entry[0].rank == entry[1].rank:
            continue
        left = weight - right
        if right_squares * left + <double>left_squares * right > bar * left * right:
            # A side cannot score more than its weight, whatever rounding has left in a very light one.
            gain = <double>right_squares / right + min(left_squares / left, left) - whole
            if gain > scan.gain + scan.margin and allowed(scan, top - entry, right):
                scan.gain, scan.n_right = gain, top - entry
                bar = whole + gain + scan.margin


cdef inline double term(const Scan* scan, double total, bint logarithmic) noexcept nogil:
    if not logarithmic:
        return total * total
    if scan.x_log_x:
        return scan.x_log_x[<Py_ssize_t>total]
    return total * log(total) if total > 0 else 0


cdef inline void scan_any(
    Scan* scan, const Entry* entry, bint logarithmic, Slot* sums, uint32_t* changed
) noexcept nogil:
    """Scan for any criterion and number of outputs, scoring again only the slots that changed."""
    cdef const Entry* top = entry
    cdef Py_ssize_t k, cell, slot, n_changed = 0
    cdef double left, right = 0, left_terms = 0, right_terms = 0, right_mass = 0, mass = 0, score, new
    cdef Slot* kept
    for slot in range(scan.n_slots):
        sums[slot] = Slot(0, term(scan, scan.totals[slot], logarithmic), 0, False)
        left_terms += sums[slot].left_term
        mass += scan.totals[slot]
    cdef double whole = left_terms - mass * log(scan.weight) if logarithmic else left_terms / scan.weight
    while entry.rank != scan.lowest:
        right += scan.weights[entry.place] if scan.weights else 1
        for k in range(scan.n_outputs):
            cell = entry.place * scan.n_outputs + k
            slot = scan.slots[cell]
            sums[slot].right += scan.amounts[cell]
            right_mass += scan.amounts[cell]
            changed[n_changed] = slot
            n_changed += not sums[slot].changed
            sums[slot].changed = True
        entry -= 1
        if entry[0].rank == entry[1].rank or not allowed(scan, top - entry, right):
            continue
        for k in range(n_changed):
            kept = &sums[changed[k]]
            new = term(scan, kept.right, logarithmic)
            right_terms, kept.right_term = right_terms + (new - kept.right_term), new
            new = term(scan, scan.totals[changed[k]] - kept.right, logarithmic)
            left_terms, kept.left_term = left_terms + (new - kept.left_term), new
            kept.changed = False
        left, n_changed = scan.weight - right, 0
        if not logarithmic:
            score = right_terms / right + min(left_terms / left, scan.most_per_weight * left)
        elif scan.x_log_x:
            score = left_terms + right_terms - scan.n_outputs * (term(scan, left, 1) + term(scan, right, 1))
        else:
            score = left_terms + right_terms - right_mass * log(right) - (mass - right_mass) * log(left)
        if score - whole > scan.gain + scan.margin and both_sides_positive(scan, sums):
            scan.gain, scan.n_right = score - whole, top - entry


cdef inline bint both_sides_positive(const Scan* scan, const Slot* sums) noexcept nogil:
    """Say whether each side keeps its share of every slot: a Poisson mean must not be zero."""
    cdef Py_ssize_t k
    for k in range(scan.n_slots if scan.least_share else 0):
        if min(sums[k].right, scan.totals[k] - sums[k].right) <= scan.least_share * scan.totals[k]:
            return False
    return True
