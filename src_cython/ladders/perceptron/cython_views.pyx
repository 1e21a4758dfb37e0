# cython: boundscheck=True, wraparound=True
"""Typed memoryviews: an index becomes address arithmetic."""

import numpy as np

from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "cython_scalars"


def epoch(const double[:, :] X, const Py_ssize_t[:] y, const Py_ssize_t[:] order, double[:] weights):
    cdef Py_ssize_t columns = X.shape[1], place, i, j, error
    cdef double score
    for place in range(len(order)):
        i = order[place]
        score = weights[columns]
        for j in range(columns):
            score += X[i, j] * weights[j]
        error = y[i] - (1 if score > 0 else 0)
        if error:
            for j in range(columns):
                weights[j] += error * X[i, j]
            weights[columns] += error


def run(X, y, epochs, seed):
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
