"""Choosing seeds among a sample of rows: greedy k-means++, then swaps that lower the inertia.

Each round draws a few candidates, with chances in proportion to their squared distance from the seeds
so far, and takes the one that lowers the inertia most. Once every place is filled, it replaces the seed
that is missed least, if that is a gain. The swaps are what find a cluster that k-means++ missed.
"""

import numpy as np

cdef enum:
    # Separate running sums, which the compiler may keep side by side in vector registers.
    LANES = 4


cdef inline double gain_of(
    const double* gaps, const double* nearest, const double* weights, Py_ssize_t count
) noexcept nogil:
    """Return the inertia that a seed at `gaps` from the rows would save."""
    cdef double[LANES] gains = [0, 0, 0, 0]
    cdef Py_ssize_t group, lane, row
    for group in range(count // LANES):
        for lane in range(LANES):
            row = group * LANES + lane
            gains[lane] += weights[row] * (nearest[row] - min(gaps[row], nearest[row]))
    return (gains[0] + gains[1]) + (gains[2] + gains[3])


cdef class Seeds:
    """The chosen rows, and for each row two seeds near it. Zeros pad `weights` to a multiple of four."""

    cdef readonly Py_ssize_t[::1] chosen
    #: Each row's squared distance from the nearer of its seeds.
    cdef readonly double[::1] near
    cdef double[::1] far, chances, losses
    cdef Py_ssize_t[::1] first, second, candidates
    cdef const double[::1] weights
    cdef const double[:, ::1] uniform, gaps

    def __init__(self, weights, n_seeds, uniform, candidates, gaps, unreached):
        """`uniform` has a row for each round. After `draw`, the caller fills `gaps` for the `candidates`."""
        self.weights, self.uniform, self.candidates, self.gaps = weights, uniform, candidates, gaps
        self.chosen, self.losses = np.zeros(n_seeds, np.intp), np.empty(n_seeds + 1)
        # The place after the last stands for no seed: all that a row has if its distances overflow.
        self.first, self.second = np.full((2, len(weights)), n_seeds, np.intp)
        self.near, self.far, self.chances = np.full((3, len(weights)), unreached)

    def draw(self, Py_ssize_t turn):
        """Draw the round's candidates."""
        cdef Py_ssize_t row, candidate, low, high, middle
        cdef double target, running = 0
        for row in range(self.near.shape[0]):
            running += self.weights[row] * self.near[row]
            self.chances[row] = running
        for candidate in range(self.candidates.shape[0]):
            target, low, high = self.uniform[turn, candidate] * running, 0, self.near.shape[0] - 1
            while low < high:
                middle = (low + high) >> 1
                if self.chances[middle] > target:
                    high = middle
                else:
                    low = middle + 1
            # If no row has a chance, every one is on a seed already.
            self.candidates[candidate] = low if self.chances[low] > target else 0

    def choose(self, Py_ssize_t turn):
        """Finish the round. The first ones, as many as there are seeds, each fill a place."""
        cdef Py_ssize_t candidate, best = 0, place = turn
        cdef double gain, most = 0
        # With no seed yet there is no gain to compare: the first round is a plain weighted draw.
        for candidate in range(self.candidates.shape[0] if turn else 0):
            gain = gain_of(&self.gaps[candidate, 0], &self.near[0], &self.weights[0], self.near.shape[0])
            if gain > most:
                best, most = candidate, gain
        if turn >= self.chosen.shape[0]:
            place = self.least_missed(&self.gaps[best, 0])
            if not self.losses[place] < most:
                return
        self.chosen[place] = self.candidates[best]
        self.admit(place, &self.gaps[best, 0])

    cdef Py_ssize_t least_missed(self, const double* gaps) noexcept:
        """Fill `losses` with the cost of dropping each seed once the candidate is in; return the cheapest."""
        cdef Py_ssize_t row, place, least = 0
        cdef double extra
        self.losses[:] = 0
        for row in range(self.near.shape[0]):
            extra = min(gaps[row], self.far[row]) - min(gaps[row], self.near[row])
            self.losses[self.first[row]] += self.weights[row] * extra
        for place in range(self.chosen.shape[0]):
            if self.losses[place] < self.losses[least]:
                least = place
        return least

    cdef void admit(self, Py_ssize_t place, const double* gaps) noexcept:
        """Put a seed at `gaps` from the rows in `place`. A row that loses a seed keeps its other one."""
        cdef Py_ssize_t row
        for row in range(self.near.shape[0]):
            if self.first[row] == place:
                self.first[row], self.near[row] = self.second[row], self.far[row]
            elif self.second[row] != place and not gaps[row] < self.far[row]:
                continue
            if gaps[row] < self.near[row]:
                self.second[row], self.far[row] = self.first[row], self.near[row]
                self.first[row], self.near[row] = place, gaps[row]
            else:
                self.second[row], self.far[row] = place, gaps[row]
