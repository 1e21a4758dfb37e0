# cython: boundscheck=False, wraparound=False
"""The same loops, with C types declared for Cython."""

import numpy as np

PARENT = "python_loops"


def run(const double[:, :] X, const double[::1] y, const double[::1] weights):
    cdef Py_ssize_t rows = X.shape[0], columns = X.shape[1], i, j
    cdef double prediction
    cdef double[::1] errors = np.empty(rows)
    cdef double[::1] gradient = np.zeros(columns)
    for i in range(rows):
        prediction = 0.0
        for j in range(columns):
            prediction += X[i, j] * weights[j]
        errors[i] = prediction - y[i]
    for i in range(rows):
        for j in range(columns):
            gradient[j] += errors[i] * X[i, j]
    return np.asarray(gradient) * (2.0 / rows)
