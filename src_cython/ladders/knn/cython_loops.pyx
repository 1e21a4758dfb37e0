# cython: boundscheck=False, wraparound=False
"""The same loops, with C types declared for Cython."""

import numpy as np

PARENT = "python_loops"


def squared_distances(const float[:, ::1] X, const float[::1] query):
    cdef Py_ssize_t rows = X.shape[0], columns = X.shape[1], i, j
    cdef float distance, difference
    cdef float[::1] distances = np.empty(rows, np.float32)
    for i in range(rows):
        distance = 0
        for j in range(columns):
            difference = X[i, j] - query[j]
            distance += difference * difference
        distances[i] = distance
    return distances


def run(X, queries, k):
    return np.array([np.argsort(squared_distances(X, query))[:k] for query in queries])
