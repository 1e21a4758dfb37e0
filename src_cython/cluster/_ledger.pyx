"""The bookkeeping between Lloyd's steps. Callers pass arrays of matching shapes."""

import numpy as np

from libc.math cimport sqrt

# The columns of `Totals.tallies`.
cdef enum:
    WEIGHT, INERTIA, MEMBERS, ARRIVALS

# A running total that has fallen to this share of its peak has lost five digits, and is counted afresh.
cdef double CANCELLED = 1e-5
# Covers the rounding of a loss to float32.
cdef double ROUND_UP = 1 + 2.0**-21


cdef class Ledger:
    """The centres of one run, which it moves in place, and their clusters' totals. Lengths are scaled."""

    cdef readonly double[:, ::1] tallies
    #: The clusters' inertia as of the last `add` or `replace`, and the squared moves to the means.
    cdef readonly double inertia, shift
    cdef double[:, ::1] centres, offsets, peaks
    cdef double[::1] shifts
    cdef double scale

    def __init__(self, centres, scale):
        self.centres, self.scale, self.offsets = centres, scale, np.zeros(centres.shape)
        self.tallies, self.peaks = np.zeros((len(centres), 4)), np.zeros((len(centres), 2))
        self.shifts = np.zeros(len(centres))

    cdef double sum_of(self, Py_ssize_t kind) noexcept:
        cdef Py_ssize_t cluster
        cdef double total = 0
        for cluster in range(self.tallies.shape[0]):
            total += self.tallies[cluster, kind]
        return total

    def add(self, const double[:, ::1] offsets, const double[:, ::1] tallies):
        """Add the change that a sweep found. Return whether a row moved, and whether the inertia is sound."""
        cdef Py_ssize_t cluster, column
        cdef double before = self.sum_of(INERTIA)
        self.tallies[:, ARRIVALS] = 0
        for cluster in range(offsets.shape[0]):
            for column in range(offsets.shape[1]):
                self.offsets[cluster, column] += offsets[cluster, column]
            for column in range(tallies.shape[1]):
                self.tallies[cluster, column] += tallies[cluster, column]
        self.inertia = self.sum_of(INERTIA)
        return self.sum_of(ARRIVALS) > 0, not self.inertia < CANCELLED * before

    def replace(self, double[:, ::1] offsets, double[:, ::1] tallies):
        """Take over totals that were counted afresh."""
        self.offsets, self.tallies = offsets, tallies
        self.peaks[:, :] = 0
        self.inertia = self.sum_of(INERTIA)

    cdef void move(self, Py_ssize_t cluster, const double* target) noexcept nogil:
        """Move a centre to `target`, or if that is NULL to its rows' mean, keeping the totals true."""
        cdef Py_ssize_t column
        cdef double* centre = &self.centres[cluster, 0]
        cdef double* offsets = &self.offsets[cluster, 0]
        cdef double value, step, squared = 0, gained = 0, weight = self.tallies[cluster, WEIGHT]
        for column in range(self.centres.shape[1]):
            value = target[column] if target else centre[column] + offsets[column] / weight / self.scale
            step = (value - centre[column]) * self.scale  # As rounded, so that the totals stay the centre's.
            squared += step * step
            if weight:
                gained += step * (2 * offsets[column] - weight * step)
                offsets[column] -= weight * step
            centre[column] = value
        self.shifts[cluster] += sqrt(squared)
        self.tallies[cluster, INERTIA] -= gained

    def move_to_means(self):
        """Move each centre to its rows' mean; return False if a total has lost too many digits."""
        cdef Py_ssize_t cluster, kind
        cdef bint empty, trusted = True
        self.shift = 0
        with nogil:
            for cluster in range(self.centres.shape[0]):
                empty = self.tallies[cluster, MEMBERS] == 0
                for kind in range(MEMBERS):
                    self.peaks[cluster, kind] = (
                        0 if empty else max(self.peaks[cluster, kind], self.tallies[cluster, kind])
                    )
                if empty or self.tallies[cluster, WEIGHT] <= CANCELLED * self.peaks[cluster, WEIGHT]:
                    trusted &= empty
                    self.offsets[cluster, :] = 0
                    self.tallies[cluster, WEIGHT] = self.tallies[cluster, INERTIA] = 0
                else:
                    self.move(cluster, NULL)
                    trusted &= self.tallies[cluster, INERTIA] >= CANCELLED * self.peaks[cluster, INERTIA]
                self.shift += self.shifts[cluster] * self.shifts[cluster]
        return trusted

    def move_to(self, clusters, const double[:, ::1] targets):
        """Move the centres of the first of `clusters` to as many `targets`."""
        cdef Py_ssize_t at
        for at in range(targets.shape[0]):
            self.move(clusters[at], &targets[at, 0])

    def empty_clusters(self):
        """Return a list of the clusters that have no row."""
        cdef Py_ssize_t cluster
        return [cluster for cluster in range(self.tallies.shape[0]) if self.tallies[cluster, MEMBERS] == 0]

    def take_losses(self, float[::1] losses):
        """Set `losses` to the most that moves since the last call can take from each cluster's margins."""
        cdef Py_ssize_t cluster
        cdef double rival, furthest = 0, next_furthest = 0
        for cluster in range(self.shifts.shape[0]):
            next_furthest = max(next_furthest, min(furthest, self.shifts[cluster]))
            furthest = max(furthest, self.shifts[cluster])
        for cluster in range(self.shifts.shape[0]):
            rival = next_furthest if self.shifts[cluster] == furthest else furthest
            losses[cluster] = (self.shifts[cluster] + rival) * ROUND_UP
            self.shifts[cluster] = 0

    def mean_variance(self):
        """Return the columns' mean variance, given that the centres are at their means."""
        cdef Py_ssize_t cluster, column, heaviest = 0
        cdef double mean, gap, weight = self.sum_of(WEIGHT), squares = self.sum_of(INERTIA)
        for cluster in range(self.centres.shape[0]):
            if self.tallies[cluster, WEIGHT] > self.tallies[heaviest, WEIGHT]:
                heaviest = cluster
        for column in range(self.centres.shape[1]):
            mean = 0
            for cluster in range(self.centres.shape[0]):
                gap = (self.centres[cluster, column] - self.centres[heaviest, column]) * self.scale
                mean += self.tallies[cluster, WEIGHT] / weight * gap
            for cluster in range(self.centres.shape[0]):
                gap = (self.centres[cluster, column] - self.centres[heaviest, column]) * self.scale - mean
                squares += self.tallies[cluster, WEIGHT] * gap * gap
        return squares / weight / self.centres.shape[1]
