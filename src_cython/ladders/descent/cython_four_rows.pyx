# cython: boundscheck=False, wraparound=False
"""The fused pass on threads, four rows at a time: four sums that do not wait for each other."""

import numpy as np

from fastml.ladders.threads import map_blocks

PARENT = "cython_loops"


def block_gradient(const double[:, ::1] X, const double[::1] y, const double[::1] weights):
    cdef Py_ssize_t rows = X.shape[0], columns = X.shape[1], quarter = rows // 4, a, b, c, d, j
    cdef double ea, eb, ec, ed
    cdef double[::1] gradient = np.zeros(columns)
    with nogil:
        for a in range(quarter):
            b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
            ea, eb, ec, ed = -y[a], -y[b], -y[c], -y[d]
            for j in range(columns):
                ea += X[a, j] * weights[j]
                eb += X[b, j] * weights[j]
                ec += X[c, j] * weights[j]
                ed += X[d, j] * weights[j]
            for j in range(columns):
                gradient[j] += ea * X[a, j] + eb * X[b, j] + ec * X[c, j] + ed * X[d, j]
    rest = np.asarray(X[4 * quarter:])
    return gradient + (rest @ weights - y[4 * quarter:]) @ rest


def run(X, y, weights):
    X = np.ascontiguousarray(X)
    parts = map_blocks(lambda block: block_gradient(X[block], y[block], weights), len(X))
    return np.sum(parts, axis=0) * (2.0 / len(X))
