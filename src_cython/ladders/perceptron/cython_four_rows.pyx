# cython: boundscheck=False, wraparound=False
"""Score four rows side by side, so that their cache misses and their additions overlap."""

import numpy as np

from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "cython_loops"


def epoch(const double[:, ::1] X, const Py_ssize_t[::1] y, const Py_ssize_t[::1] order, double[::1] weights):
    cdef Py_ssize_t columns = X.shape[1], last = len(order) - 1, place = 0, ahead, i, j, error
    cdef const double *rows[4]
    cdef double scores[4]
    while place <= last:
        for ahead in range(4):
            rows[ahead] = &X[order[min(place + ahead, last)], 0]
            scores[ahead] = weights[columns]
        for j in range(columns):
            for ahead in range(4):
                scores[ahead] += rows[ahead][j] * weights[j]
        for ahead in range(min(4, last + 1 - place)):
            i = order[place]
            place += 1
            error = y[i] - (1 if scores[ahead] > 0 else 0)
            if error:
                for j in range(columns):
                    weights[j] += error * X[i, j]
                weights[columns] += error
                break  # The other scores came from the old weights.


def run(X, y, epochs, seed):
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
