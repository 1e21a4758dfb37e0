"""Variable elimination: run the steps of a plan on rows of evidence.

Factor i is node i's table, and factor `n_nodes + s` what step s leaves. Each has a scope: its variables,
the last changing fastest. A step multiplies its input factors and sums one variable out of the product,
which is never stored.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, exp, log1p

cdef enum Arithmetic:
    PLAIN       # Fast, and gives up if a product could underflow.
    LOGARITHMS  # Cannot underflow.
    MAXIMA      # Logarithms, keeping the best state of each variable in place of the sum.

cdef enum Outcome:
    DONE
    UNDERFLOW
    IMPOSSIBLE
    INTERRUPTED

cdef double TINY = 1e-280

cdef enum:
    LONGEST_BLOCK = 128       # Entries that share one turn of the odometer; their offsets stay in cache.
    BLOCKS_PER_SIGNAL = 4096  # A few milliseconds between looks at Ctrl-C.


cdef inline double add_logarithms(double a, double b) noexcept nogil:
    return max(a, b) + log1p(exp(-abs(a - b)))


@cython.final
cdef class Elimination:
    """A model, a plan, and one thread's working memory for them."""

    # A factor's floor is its smallest entry above zero.
    cdef const double[::1] tables, log_tables, table_floors
    cdef const Py_ssize_t[::1] sizes, table_starts, family_starts, families
    # A step is: its place in `messages`, its variable or -1, its scope's length, its number of inputs,
    # then the scope and the inputs. `plan` begins with the position of each step.
    cdef const Py_ssize_t[::1] plan
    cdef double[::1] messages, floors
    cdef Py_ssize_t[::1] choices, axis_of, digits, strides, cursors, offsets
    cdef Py_ssize_t n_steps, block, longest_block

    def __init__(self, model, plan):
        self.tables, self.log_tables, self.table_floors = model.tables, model.log_tables, model.table_floors
        self.sizes, self.table_starts = model.sizes, model.table_starts
        self.family_starts, self.families = model.family_starts, model.families
        self.plan, self.n_steps = plan.steps, plan.n_steps
        self.longest_block = min(plan.n_entries, LONGEST_BLOCK)
        cdef double[::1] numbers = np.empty(self.n_steps + plan.n_entries)
        self.floors, self.messages = numbers[:self.n_steps], numbers[self.n_steps:]
        cdef Py_ssize_t n_nodes = self.sizes.shape[0], most = plan.most_inputs, axes = plan.most_axes + 1
        cdef Py_ssize_t[::1] room = np.empty(n_nodes + axes + most * (1 + axes + self.longest_block), np.intp)
        self.axis_of, self.digits = room[:n_nodes], room[n_nodes:]
        self.cursors, self.strides = room[n_nodes + axes:], room[n_nodes + axes + most:]
        self.offsets = self.strides[axes * most:]

    def posteriors(self, const Py_ssize_t[:, ::1] evidence, double[:, ::1] out):
        """Write each row's posterior; return the first row that is impossible, or -1."""
        cdef Py_ssize_t row, entry, last = self.messages.shape[0] - out.shape[1]
        cdef double total
        cdef Outcome outcome
        cdef Arithmetic arithmetic
        with nogil:
            for row in range(evidence.shape[0]):
                arithmetic = PLAIN
                outcome = self.run(&evidence[row, 0], arithmetic)
                if outcome == UNDERFLOW:
                    arithmetic = LOGARITHMS
                    outcome = self.run(&evidence[row, 0], arithmetic)
                if outcome == IMPOSSIBLE:
                    with gil:
                        return row
                total = 0
                for entry in range(out.shape[1]):
                    out[row, entry] = self.messages[last + entry]
                    if arithmetic == LOGARITHMS:
                        out[row, entry] = exp(out[row, entry])
                    total += out[row, entry]
                for entry in range(out.shape[1]):
                    out[row, entry] /= total
        return -1

    def explain(self, Py_ssize_t[::1] states):
        """Replace each -1 in `states` by the most probable explanation; return whether there is one."""
        cdef Py_ssize_t number, axis, entry
        cdef const Py_ssize_t* step
        cdef Outcome outcome
        self.choices = np.empty(self.messages.shape[0], np.intp)
        with nogil:
            outcome = self.run(&states[0], MAXIMA)
        if outcome == IMPOSSIBLE:
            return False
        for number in range(self.n_steps - 2, -1, -1):  # A step's scope was eliminated after it.
            step, entry = &self.plan[self.plan[number]], 0
            for axis in range(step[2]):
                entry = entry * self.sizes[step[4 + axis]] + states[step[4 + axis]]
            states[step[1]] = self.choices[step[0] + entry]
        return True

    cdef Outcome run(self, const Py_ssize_t* evidence, Arithmetic arithmetic) except INTERRUPTED nogil:
        cdef Py_ssize_t number
        cdef Outcome outcome
        for number in range(self.n_steps):
            self.aim(&self.plan[self.plan[number]], evidence)
            outcome = self.eliminate(number, arithmetic)
            if outcome != DONE:
                return outcome
        return DONE

    cdef void aim(self, const Py_ssize_t* step, const Py_ssize_t* evidence) noexcept nogil:
        """Set each input's first entry, which the evidence decides, and its stride along each axis."""
        cdef Py_ssize_t n_axes = step[2], n_inputs = step[3], n_nodes = self.sizes.shape[0]
        cdef Py_ssize_t i, axis, factor, length, stride, variable
        cdef const Py_ssize_t* scope
        for axis in range(n_axes):
            self.axis_of[step[4 + axis]] = axis
            self.digits[axis] = 0
        if step[1] >= 0:
            self.axis_of[step[1]] = n_axes
        for i in range((n_axes + 1) * n_inputs):
            self.strides[i] = 0
        for i in range(n_inputs):
            factor = step[4 + n_axes + i]
            if factor < n_nodes:
                scope, self.cursors[i] = &self.families[self.family_starts[factor]], self.table_starts[factor]
                length = self.family_starts[factor + 1] - self.family_starts[factor]
            else:
                scope = &self.plan[self.plan[factor - n_nodes]]
                self.cursors[i], length, scope = scope[0], scope[2], scope + 4
            stride = 1
            for axis in range(length - 1, -1, -1):
                variable = scope[axis]
                if evidence[variable] >= 0:
                    self.cursors[i] += evidence[variable] * stride
                else:
                    self.strides[self.axis_of[variable] * n_inputs + i] = stride
                stride *= self.sizes[variable]

    cdef Py_ssize_t map_block(self, const Py_ssize_t* step) noexcept nogil:
        """Find each input's offsets for a block, the last few axes; return how many axes lie outside it."""
        cdef Py_ssize_t outer = step[2], n_inputs = step[3], size, i, entry, first, stride
        self.block = 1
        for i in range(n_inputs):
            self.offsets[i * self.longest_block] = 0
        while outer and self.block * self.sizes[step[3 + outer]] <= self.longest_block:
            outer -= 1
            size = self.block * self.sizes[step[4 + outer]]
            for i in range(n_inputs):
                first, stride = i * self.longest_block, self.strides[outer * n_inputs + i]
                for entry in range(first + self.block, first + size):
                    self.offsets[entry] = self.offsets[entry - self.block] + stride
            self.block = size
        return outer

    cdef void fill_block(self, const Py_ssize_t* step, Py_ssize_t at, Arithmetic arithmetic) noexcept nogil:
        """Work out the block of a message that the cursors point to, from `messages[at]` on."""
        cdef Py_ssize_t n_axes = step[2], n_inputs = step[3], block = self.block, state, i, entry
        cdef const double* tables = &self.tables[0] if arithmetic == PLAIN else &self.log_tables[0]
        cdef const double* values
        cdef const Py_ssize_t* offsets
        cdef double* totals = &self.messages[at]
        cdef double terms[LONGEST_BLOCK]
        for state in range(self.sizes[step[1]] if step[1] >= 0 else 1):
            for entry in range(block):
                terms[entry] = arithmetic == PLAIN
            for i in range(n_inputs):
                values = tables if step[4 + n_axes + i] < self.sizes.shape[0] else &self.messages[0]
                values += self.cursors[i] + state * self.strides[n_axes * n_inputs + i]
                offsets = &self.offsets[i * self.longest_block]
                for entry in range(block):
                    if arithmetic == PLAIN:
                        terms[entry] *= values[offsets[entry]]
                    else:
                        terms[entry] += values[offsets[entry]]
            for entry in range(block):
                if arithmetic == MAXIMA:
                    if state == 0 or terms[entry] > totals[entry]:
                        totals[entry], self.choices[at + entry] = terms[entry], state
                elif state == 0:
                    totals[entry] = terms[entry]
                elif arithmetic == PLAIN:
                    totals[entry] += terms[entry]
                elif terms[entry] > -INFINITY:
                    totals[entry] = add_logarithms(totals[entry], terms[entry])

    cdef bint advance(self, const Py_ssize_t* step, Py_ssize_t n_axes) noexcept nogil:
        """Move the cursors on along the first axes, as an odometer; return False after the last block."""
        cdef Py_ssize_t axis, i, move, n_inputs = step[3]
        for axis in range(n_axes - 1, -1, -1):
            move = 1 if self.digits[axis] + 1 < self.sizes[step[4 + axis]] else -self.digits[axis]
            self.digits[axis] += move
            for i in range(n_inputs):
                self.cursors[i] += move * self.strides[axis * n_inputs + i]
            if move == 1:
                return True
        return False

    cdef Outcome eliminate(self, Py_ssize_t number, Arithmetic arithmetic) except INTERRUPTED nogil:
        """Fill one step's message, scaled so that its largest entry is 1."""
        cdef const Py_ssize_t* step = &self.plan[self.plan[number]]
        cdef Py_ssize_t i, factor, outer = self.map_block(step), end = step[0], blocks = 0
        cdef Py_ssize_t n_nodes = self.sizes.shape[0]
        cdef double nothing = 0 if arithmetic == PLAIN else -INFINITY
        cdef double largest = nothing, smallest = INFINITY, bound = 1
        cdef double* messages = &self.messages[0]
        for i in range(step[3] if arithmetic == PLAIN else 0):
            factor = step[4 + step[2] + i]
            bound *= self.table_floors[factor] if factor < n_nodes else self.floors[factor - n_nodes]
        if bound < TINY:
            return UNDERFLOW
        while True:
            self.fill_block(step, end, arithmetic)
            for i in range(end, end + self.block):
                largest, smallest = max(largest, messages[i]), min(smallest, messages[i] or INFINITY)
            end, blocks = end + self.block, blocks + 1
            if blocks % BLOCKS_PER_SIGNAL == 0:
                with gil:
                    PyErr_CheckSignals()
            if not self.advance(step, outer):
                break
        if largest == nothing:
            return IMPOSSIBLE
        for i in range(step[0], end):
            messages[i] = messages[i] / largest if arithmetic == PLAIN else messages[i] - largest
        self.floors[number] = smallest / largest
        return DONE
