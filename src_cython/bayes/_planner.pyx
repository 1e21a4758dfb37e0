"""Choosing the order of elimination, and writing it down as steps. See `_eliminate` for their layout."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

# A node with more neighbours makes a table too large to hold, so its exact rank does not matter.
cdef Py_ssize_t MOST_NEIGHBOURS = 40
cdef Py_ssize_t UNNEEDED = -2, OBSERVED = -1


cdef inline Py_ssize_t count_bits(uint64_t word) noexcept:
    cdef Py_ssize_t count = 0
    while word:
        word, count = word & (word - 1), count + 1
    return count


@cython.final
cdef class Planner:
    """The graph of one query's hidden nodes, in which two are neighbours if a factor holds both.

    `slot_of` numbers them, the targets first. Each has a row of bits in `links`, its own bit included.
    """

    cdef const Py_ssize_t[::1] sizes, family_starts, families
    cdef Py_ssize_t[::1] slot_of, nodes, relevant, around, members, turn
    cdef uint64_t[:, ::1] links
    cdef double[:, ::1] ranks
    cdef Py_ssize_t n_relevant, n_targets
    cdef readonly Py_ssize_t n_hidden

    def __init__(self, model, tuple targets, frozenset observed):
        """Keep the targets, the evidence and their ancestors: any other table would only sum to 1."""
        self.sizes, self.family_starts, self.families = model.sizes, model.family_starts, model.families
        cdef Py_ssize_t node, member, done = 0, n_nodes = self.sizes.shape[0]
        cdef Py_ssize_t[:, ::1] room = np.empty((6, n_nodes), np.intp)
        self.slot_of, self.nodes, self.relevant = room[0], room[1], room[2]
        self.around, self.members, self.turn = room[3], room[4], room[5]
        self.slot_of[:] = UNNEEDED
        for node in sorted(observed):
            self.slot_of[node], self.relevant[self.n_relevant] = OBSERVED, node
            self.n_relevant += 1
        for node in range(n_nodes) if targets is None else targets:
            self.keep(node)
        self.n_targets = 0 if targets is None else self.n_hidden
        while done < self.n_relevant:
            node, done = self.relevant[done], done + 1
            for member in range(self.family_starts[node], self.family_starts[node + 1]):
                self.keep(self.families[member])

    cdef void keep(self, Py_ssize_t node) noexcept:
        if self.slot_of[node] == UNNEEDED:
            self.slot_of[node], self.nodes[self.n_hidden] = self.n_hidden, node
            self.relevant[self.n_relevant] = node
            self.n_hidden, self.n_relevant = self.n_hidden + 1, self.n_relevant + 1

    cdef Py_ssize_t list_family(self, Py_ssize_t node) noexcept:
        """Put the slots of a table's hidden nodes in `members`; return how many."""
        cdef Py_ssize_t member, count = 0
        for member in range(self.family_starts[node], self.family_starts[node + 1]):
            if self.slot_of[self.families[member]] >= 0:
                self.members[count], count = self.slot_of[self.families[member]], count + 1
        return count

    cdef Py_ssize_t list_neighbours(self, Py_ssize_t slot, Py_ssize_t* found) noexcept:
        cdef Py_ssize_t word, other, count = 0
        cdef uint64_t bits
        for word in range(self.links.shape[1]):
            bits, other = self.links[slot, word], 64 * word
            while bits:
                if bits & 1 and other != slot:
                    found[count], count = other, count + 1
                bits, other = bits >> 1, other + 1
        return count

    cdef void join(self, Py_ssize_t count) noexcept:
        """Make the first `count` of `members` all neighbours."""
        cdef Py_ssize_t a, b
        for a in range(count):
            for b in range(count):
                self.links[self.members[a], self.members[b] >> 6] |= <uint64_t>1 << (self.members[b] & 63)

    cdef void rank(self, Py_ssize_t slot) noexcept:
        """Note how many strangers eliminating a node would join and, to break ties, the work it takes."""
        cdef Py_ssize_t i, word, count = self.list_neighbours(slot, &self.around[0])
        cdef double strangers = 0 if count <= MOST_NEIGHBOURS else <double>count * count
        cdef double work = self.sizes[self.nodes[slot]]
        for i in range(count if count <= MOST_NEIGHBOURS else 0):
            work *= self.sizes[self.nodes[self.around[i]]]
            for word in range(self.links.shape[1]):
                strangers += count_bits(self.links[slot, word] & ~self.links[self.around[i], word])
        self.ranks[0, slot], self.ranks[1, slot] = strangers, work

    cdef Py_ssize_t cheapest(self) noexcept:
        cdef Py_ssize_t slot, best = self.n_targets
        for slot in range(self.n_targets, self.n_hidden):
            if self.ranks[0, slot] < self.ranks[0, best] or (
                self.ranks[0, slot] == self.ranks[0, best] and self.ranks[1, slot] < self.ranks[1, best]
            ):
                best = slot
        return best

    cdef Py_ssize_t first_turn(self, Py_ssize_t count) noexcept:
        """Return the step that uses up a factor over the first `count` of `members`."""
        cdef Py_ssize_t i, turn = self.n_hidden - self.n_targets
        for i in range(count):
            turn = min(turn, self.turn[self.members[i]])
        return turn

    def steps(self, double most_entries):
        """Return the fields of a Plan. Past `most_entries`, the steps are None and the size a lower bound."""
        cdef Py_ssize_t i, slot, turn, count, last = self.n_hidden - self.n_targets
        cdef Py_ssize_t most_inputs = 1, most_axes = 0
        cdef double size, n_entries = 0
        cdef list heads = [], inputs = [[] for _ in range(last + 1)], starts = [], steps = []
        self.links = np.zeros((self.n_hidden, (self.n_hidden + 63) // 64), np.uint64)
        self.ranks = np.empty((2, self.n_hidden))
        for i in range(self.n_relevant):
            self.join(self.list_family(self.relevant[i]))
        for slot in range(self.n_hidden):
            self.rank(slot)
            self.turn[slot] = last

        for turn in range(last + 1):
            PyErr_CheckSignals()
            slot, count, size = self.cheapest() if turn < last else -1, self.n_targets, 1
            if turn < last:
                count = self.list_neighbours(slot, &self.members[0])
                self.turn[slot], self.ranks[0, slot] = turn, INFINITY
            else:
                for i in range(count):
                    self.members[i] = i
            head = [<Py_ssize_t>n_entries, self.nodes[slot] if turn < last else -1, count, 0]
            for i in range(count):
                head.append(self.nodes[self.members[i]])
                size *= self.sizes[self.nodes[self.members[i]]]
            heads.append(head)
            n_entries, most_axes = n_entries + size, max(most_axes, count)
            if n_entries > most_entries:
                return None, 0, n_entries, 0, 0
            if turn < last:
                self.join(count)
                for i in range(count):
                    self.links[self.members[i], slot >> 6] &= ~(<uint64_t>1 << (slot & 63))
                for i in range(count):
                    self.rank(self.members[i])

        for i in range(self.n_relevant):
            inputs[self.first_turn(self.list_family(self.relevant[i]))].append(self.relevant[i])
        for turn, head in enumerate(heads):
            head[3], most_inputs = len(inputs[turn]), max(most_inputs, len(inputs[turn]))
            starts.append(last + 1 + len(steps))
            steps += head
            steps += inputs[turn]
            for i in range(len(head) - 4):
                self.members[i] = self.slot_of[head[4 + i]]
            inputs[self.first_turn(len(head) - 4)].append(self.sizes.shape[0] + turn)
        return np.array(starts + steps, np.intp), last + 1, <Py_ssize_t>n_entries, most_inputs, most_axes
