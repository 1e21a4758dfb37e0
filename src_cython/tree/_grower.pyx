"""The steps of growing a tree. Threads may work on different nodes, or on different columns of one."""

from cpython cimport pythread
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from tree.division cimport divide, divide_lists, is_worth_making, may_split
from tree.nodes cimport ENTROPY, Node, Scratch, Split, describe, weight_at
from tree.scans cimport Slot
from tree.search cimport Problem, margin, search, value_at
from tree.sorted_lists cimport Entry, list_missing_last, sort_by_value

import numpy as np

# Rows copied at a time from a C-ordered X: their cache lines stay in the first level until all are used.
cdef Py_ssize_t COPY_ROWS = 64
# Threads take node numbers in runs, so as not to share cache lines. A run adds one part in this many.
cdef Py_ssize_t RUN_SHARE = 8


cdef void* reserve(list owner, Py_ssize_t n_bytes) except NULL:
    """Return memory that lives as long as `owner`. Pages that are never used cost nothing."""
    cdef unsigned char[::1] block = np.empty(n_bytes, np.uint8)
    owner.append(block)
    return &block[0]


cdef void* address(list owner, array) except? NULL:
    """Return where an array starts, or NULL for None, and keep it as long as `owner`."""
    owner.append(array)
    return NULL if array is None else <void*><size_t>array.__array_interface__["data"][0]


cdef class Workspace:
    cdef list memory
    cdef Scratch scratch

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t n_values):
        cdef Scratch* scratch = &self.scratch
        cdef Py_ssize_t i
        self.memory = []
        # Each array has a block of its own, so that a sanitizer sees where it ends.
        scratch.listed = <Entry*>reserve(self.memory, n_rows * sizeof(Entry))
        scratch.spare = <Entry*>reserve(self.memory, n_rows * sizeof(Entry))
        scratch.values = <double*>reserve(self.memory, n_rows * sizeof(double))
        scratch.median_sums = <double*>reserve(self.memory, 3 * (n_rows + 1) * sizeof(double))
        scratch.forbidden = <unsigned char*>reserve(self.memory, n_rows)
        scratch.waiting = <Py_ssize_t*>reserve(self.memory, n_rows * sizeof(Py_ssize_t))
        scratch.columns = <Py_ssize_t*>reserve(self.memory, n_columns * sizeof(Py_ssize_t))
        scratch.swaps = <Py_ssize_t*>reserve(self.memory, n_columns * sizeof(Py_ssize_t))
        scratch.slot_of_class = <Py_ssize_t*>reserve(self.memory, n_values * sizeof(Py_ssize_t))
        scratch.sums = <Slot*>reserve(self.memory, n_values * sizeof(Slot))
        scratch.changed = <uint32_t*>reserve(self.memory, (n_values + 1) * sizeof(uint32_t))
        for i in range(n_columns):
            scratch.columns[i] = i
        for i in range(n_values):
            scratch.slot_of_class[i] = -1


cdef class Grower:
    """A growing tree, whose nodes are numbered in the order that threads made them."""

    cdef list memory, idle, spaces
    cdef Problem problem
    cdef Py_ssize_t n_values
    cdef uint32_t* moved
    cdef Node* nodes
    cdef double* predictions
    cdef Py_ssize_t n_handed_out
    cdef pythread.PyThread_type_lock handing_out

    def __cinit__(self, X, targets, weights, rows, Py_ssize_t n_values, rules, bint presort):
        cdef Problem* problem = &self.problem
        cdef Py_ssize_t n = len(rows), n_outputs = targets.shape[1], capacity = 2 * min(n, rules.max_leaves)
        capacity += capacity // RUN_SHARE
        cdef list memory = []
        self.memory, self.idle, self.spaces, self.n_values = memory, [], [], n_values
        problem.X, problem.single = <const char*>address(memory, X), X.itemsize == 4
        problem.row_stride, problem.column_stride = X.strides
        problem.n_rows, problem.n_columns = n, X.shape[1]
        problem.max_depth, problem.max_features = rules.max_depth, rules.max_features
        problem.min_split, problem.min_leaf = rules.min_samples_split, rules.min_samples_leaf
        problem.min_weight, problem.min_gain = rules.min_weight, rules.min_gain
        problem.random_cuts = rules.random_cuts
        problem.directions = <const signed char*>address(memory, rules.directions)
        problem.rows.criterion, problem.rows.n_outputs = rules.criterion, n_outputs
        problem.rows.row = <Py_ssize_t*>address(memory, rows)
        if targets.dtype == np.intp:
            problem.rows.classes = <const Py_ssize_t*>address(memory, targets)
        else:
            problem.rows.targets = <const double*>address(memory, targets)
        if weights is not None:
            problem.rows.row_weights = <const double*>address(memory, weights)
            problem.rows.weights = <double*>reserve(memory, n * sizeof(double))
        elif problem.rows.criterion == ENTROPY:
            whole = np.arange(n + 1)
            problem.x_log_x = <const double*>address(memory, whole * np.log(np.maximum(whole, 1)))
        problem.rows.amounts = <double*>reserve(memory, n * n_outputs * sizeof(double))
        problem.rows.totals = <double*>reserve(memory, n * n_outputs * sizeof(double))
        problem.rows.slots = <uint32_t*>reserve(memory, n * n_outputs * sizeof(uint32_t))
        self.moved = <uint32_t*>reserve(memory, n * sizeof(uint32_t))
        if presort:
            problem.lists = <Entry*>reserve(memory, n * problem.n_columns * sizeof(Entry))
        self.nodes = <Node*>reserve(memory, capacity * sizeof(Node))
        self.predictions = <double*>reserve(memory, capacity * n_outputs * sizeof(double))
        self.handing_out = pythread.PyThread_allocate_lock()
        if not self.handing_out:
            raise MemoryError
        self.start_root(rules.seed)

    def __dealloc__(self):
        if self.handing_out:
            pythread.PyThread_free_lock(self.handing_out)

    cdef start_root(self, seed):
        cdef Workspace space = self.borrow()
        cdef Node* root = self.nodes
        root.start, root.stop, root.depth, root.left, root.seed = 0, self.problem.n_rows, 0, 0, seed
        root.lowest, root.highest = -INFINITY, INFINITY
        describe(&self.problem.rows, root, self.predictions, &space.scratch)
        self.n_handed_out = 1
        self.idle.append(space)

    cdef Workspace borrow(self):
        try:
            return self.idle.pop()
        except IndexError:
            space = Workspace(self.problem.n_rows, self.problem.n_columns, self.n_values)
            self.spaces.append(space)
            return space

    def copy_columns(self, Py_ssize_t start, Py_ssize_t stop):
        """Put the values at places start..stop where the lists will be, so that X is read only once."""
        cdef Problem problem = self.problem
        cdef double* copy = <double*>problem.lists
        cdef Py_ssize_t column, place, end
        with nogil:
            while start < stop:
                end = stop if problem.row_stride < problem.column_stride else min(start + COPY_ROWS, stop)
                for column in range(problem.n_columns):
                    for place in range(start, end):
                        copy[column * problem.n_rows + place] = value_at(&problem, place, column)
                start = end

    def sort_columns(self, Py_ssize_t first, Py_ssize_t last):
        """Replace the copied values of columns first..last by their sorted lists."""
        cdef Workspace space = self.borrow()
        cdef Py_ssize_t column, n_present, n_rows = self.problem.n_rows
        cdef Entry* entries
        with nogil:
            for column in range(first, last):
                entries = self.problem.lists + column * n_rows
                memcpy(space.scratch.values, entries, n_rows * sizeof(double))
                n_present = list_missing_last(space.scratch.values, 0, n_rows, entries)
                sort_by_value(space.scratch.values, entries, n_present, space.scratch.spare, 0)
        self.idle.append(space)

    def node_count(self):
        return 1 + sum([(<Workspace>space).scratch.n_made for space in self.spaces])

    def may_split(self, Py_ssize_t node):
        return may_split(&self.problem, &self.nodes[node])

    def size(self, Py_ssize_t node):
        return self.nodes[node].stop - self.nodes[node].start

    def margin(self, Py_ssize_t node):
        return margin(&self.nodes[node])

    def search(self, Py_ssize_t node, Py_ssize_t first, Py_ssize_t last):
        """Return the best split among positions first..last in the node's shuffle of the columns."""
        cdef Workspace space = self.borrow()
        cdef Split best
        with nogil:
            best = search(&self.problem, &self.nodes[node], first, last, &space.scratch)
        self.idle.append(space)
        return best

    def propose(self, Py_ssize_t node, Split split):
        """Note a node's best split, and say whether it is worth making."""
        self.nodes[node].split = split
        return is_worth_making(&self.problem, &self.nodes[node])

    def divide(self, Py_ssize_t node):
        """Make the proposed split; return the children that may split again, after `divide_lists`."""
        cdef Workspace space = self.borrow()
        cdef Py_ssize_t n_waiting
        with nogil:
            n_waiting = self.make_children(&self.nodes[node], 0, &space.scratch)
        children = [space.scratch.waiting[i] for i in range(n_waiting)]
        self.idle.append(space)
        return children

    cdef Py_ssize_t make_children(self, Node* node, Py_ssize_t n_waiting, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t child, run = 2 + scratch.n_made // (2 * RUN_SHARE) * 2
        if scratch.next_node == scratch.end_node:
            pythread.PyThread_acquire_lock(self.handing_out, pythread.WAIT_LOCK)
            scratch.next_node = self.n_handed_out
            scratch.end_node = self.n_handed_out = scratch.next_node + run
            pythread.PyThread_release_lock(self.handing_out)
        cdef Py_ssize_t left = scratch.next_node
        scratch.next_node += 2
        scratch.n_made += 2
        cdef double* predictions = self.predictions + left * self.problem.rows.n_outputs
        divide(&self.problem, node, &self.nodes[left], predictions, self.moved, scratch)
        node.left = left
        for child in range(left, left + 2):
            scratch.waiting[n_waiting] = child
            n_waiting += may_split(&self.problem, &self.nodes[child])
        return n_waiting

    def divide_lists(self, Py_ssize_t node, Py_ssize_t first, Py_ssize_t last):
        cdef Workspace space = self.borrow()
        with nogil:
            divide_lists(&self.problem, &self.nodes[node], self.moved, first, last, &space.scratch)
        self.idle.append(space)

    def grow(self, Py_ssize_t top, Py_ssize_t budget):
        """Grow the subtree at `top` until nodes of `budget` rows in all are split; return those left over."""
        cdef Workspace space = self.borrow()
        cdef Scratch* scratch = &space.scratch
        cdef Problem* problem = &self.problem
        cdef Py_ssize_t n_waiting = 1, others
        cdef Node* node
        scratch.waiting[0] = top
        with nogil:
            while n_waiting and budget > 0:
                n_waiting = others = n_waiting - 1
                node = &self.nodes[scratch.waiting[others]]
                budget -= node.stop - node.start
                node.split = search(problem, node, 0, problem.n_columns, scratch)
                if is_worth_making(problem, node):
                    n_waiting = self.make_children(node, others, scratch)
                if n_waiting > others and problem.lists:
                    divide_lists(problem, node, self.moved, 0, problem.n_columns, scratch)
        left_over = [scratch.waiting[i] for i in range(n_waiting)]
        self.idle.append(space)
        return left_over

    def finish(self):
        """Return the tree's arrays by name, with nodes numbered depth first, left before right."""
        cdef Py_ssize_t count = self.node_count(), n_waiting = 1, i, k
        tree = {name: np.full(count, -1, np.intp) for name in ("children_left", "children_right")}
        tree |= {name: np.full(count, -2, np.intp) for name in ("feature", "n_node_samples")}
        tree |= {name: np.full(count, -2.0) for name in ("threshold", "weight", "loss", "lowest", "highest")}
        tree |= {"missing_go_to_left": np.zeros(count, np.uint8), "value": np.zeros((count, self.n_values))}
        cdef Py_ssize_t[::1] left = tree["children_left"], right = tree["children_right"]
        cdef Py_ssize_t[::1] column = tree["feature"], size = tree["n_node_samples"]
        cdef double[::1] threshold = tree["threshold"], weight = tree["weight"], loss = tree["loss"]
        cdef double[::1] lowest = tree["lowest"], highest = tree["highest"]
        cdef unsigned char[::1] missing_left = tree["missing_go_to_left"]
        cdef double[:, ::1] value = tree["value"]
        # Each waiting node, and for a right child the new number of its parent.
        cdef Py_ssize_t[::1] waiting = np.zeros(count, np.intp), parent = np.full(count, -1, np.intp)
        cdef Node* node
        with nogil:
            for i in range(count):
                n_waiting -= 1
                node = &self.nodes[waiting[n_waiting]]
                self.write_value(waiting[n_waiting], &value[i, 0])
                if parent[n_waiting] >= 0:
                    right[parent[n_waiting]] = i
                size[i], weight[i], loss[i] = node.stop - node.start, node.weight, node.loss
                lowest[i], highest[i] = node.lowest, node.highest
                if node.left:
                    left[i], column[i], threshold[i] = i + 1, node.split.column, node.threshold
                    missing_left[i] = node.split.missing_left
                    waiting[n_waiting], parent[n_waiting] = node.left + 1, i
                    waiting[n_waiting + 1], parent[n_waiting + 1] = node.left, -1
                    n_waiting += 2
            for i in range(count - 1, -1, -1):
                if self.problem.rows.classes and left[i] > 0:
                    for k in range(self.n_values):
                        value[i, k] = value[left[i], k] + value[right[i], k]
        return tree

    cdef void write_value(self, Py_ssize_t index, double* value) noexcept nogil:
        """Write a regressor's prediction, or a leaf's weight in each class."""
        cdef Py_ssize_t n_outputs = self.problem.rows.n_outputs, place, k
        cdef const Py_ssize_t* classes
        if not self.problem.rows.classes:
            memcpy(value, self.predictions + index * n_outputs, n_outputs * sizeof(double))
        elif not self.nodes[index].left:
            for place in range(self.nodes[index].start, self.nodes[index].stop):
                classes = self.problem.rows.classes + self.problem.rows.row[place] * n_outputs
                for k in range(n_outputs):
                    value[classes[k]] += weight_at(&self.problem.rows, place)
