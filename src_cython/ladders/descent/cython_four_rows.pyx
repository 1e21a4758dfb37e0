# cython: boundscheck=False, wraparound=False
"""The fused pass on threads, four rows at a time: four sums that do not wait for each other."""

import numpy as np

from fastml.ladders.threads import map_blocks

PARENT = "cython_loops"


def block_gradient(const double[:, ::1] X, const double[::1] y, const double[::1] weights):
    cdef Py_ssize_t rows = X.shape[0], columns = X.shape[1], whole = rows - rows % 4, i, j
    cdef double e0, e1, e2, e3
    cdef double[::1] gradient = np.zeros(columns)
    with nogil:
        for i in range(0, whole, 4):
            e0, e1, e2, e3 = -y[i], -y[i + 1], -y[i + 2], -y[i + 3]
            for j in range(columns):
                e0 += X[i, j] * weights[j]
                e1 += X[i + 1, j] * weights[j]
                e2 += X[i + 2, j] * weights[j]
                e3 += X[i + 3, j] * weights[j]
            for j in range(columns):
                gradient[j] += e0 * X[i, j] + e1 * X[i + 1, j] + e2 * X[i + 2, j] + e3 * X[i + 3, j]
    rest = np.asarray(X[whole:])
    return gradient + (rest @ weights - y[whole:]) @ rest


def run(X, y, weights):
    X = np.ascontiguousarray(X)
    parts = map_blocks(lambda block: block_gradient(X[block], y[block], weights), len(X))
    return np.sum(parts, axis=0) * (2.0 / len(X))
