# cython: boundscheck=False, wraparound=False
"""The sorted lists, the panels and the threads, in Cython."""

import numpy as np

from fastml.ladders.knn.panels import pack
from fastml.ladders.threads import map_blocks

PARENT = "cython_loops"

cdef enum:
    WIDTH = 32  # Known when compiling, so the C compiler can keep the sums in eight 16-byte registers.


cdef inline void insert(float *best, Py_ssize_t *nearest, Py_ssize_t place, float distance,
                        Py_ssize_t row) noexcept nogil:
    while place > 0 and distance < best[place - 1]:
        best[place], nearest[place] = best[place - 1], nearest[place - 1]
        place -= 1
    best[place], nearest[place] = distance, row


def search(const float[:, :, ::1] panels, const float[:, ::1] queries, Py_ssize_t k):
    cdef float[:, ::1] best = np.full((len(queries), k), np.inf, np.float32)
    cdef Py_ssize_t[:, ::1] nearest = np.zeros((len(queries), k), np.intp)
    cdef Py_ssize_t p, q, j, lane
    cdef float distances[WIDTH]
    cdef float difference
    with nogil:
        for p in range(panels.shape[0]):
            for q in range(queries.shape[0]):
                for lane in range(WIDTH):
                    distances[lane] = 0
                for j in range(panels.shape[1]):
                    for lane in range(WIDTH):
                        difference = panels[p, j, lane] - queries[q, j]
                        distances[lane] += difference * difference
                for lane in range(WIDTH):
                    if distances[lane] < best[q, k - 1]:
                        insert(&best[q, 0], &nearest[q, 0], k - 1, distances[lane], p * WIDTH + lane)
    return nearest


def run(X, queries, k):
    panels = pack(X, WIDTH)
    return np.concatenate(map_blocks(lambda block: search(panels, queries[block], k), len(queries)))
