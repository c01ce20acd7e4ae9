"""Exact nearest neighbours."""

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32, Int64
from preprocess.geometry.kd_tree import (
    LEAF_SIZE,
    Tree,
    build_tree,
    check_points,
    gap_to_node,
    offer,
    point_at,
    squared_distance,
)
from preprocess.geometry.leaf_search import search_leaves


def nearest_neighbours(points: Float32, k: int) -> Int32:
    """[N, k]: each point's nearest other points, nearest first, ties to the lower index, padded with -1."""
    check_points("points", points)
    size = len(points)
    neighbours = _empty_table(size, k)
    if k and size > 1:
        search_leaves(np.array(points, np.float64, order="C"), min(int(k), size - 1), neighbours)
    return neighbours


class NearestSearch:
    """Keeps its tree, for several sets of queries."""

    def __init__(self, points: Float32) -> None:
        check_points("points", points)
        self._size = len(points)
        if self._size:
            widened = np.array(points, np.float64, order="C")
            self._tree, _ = build_tree(widened)
            self._columns = np.ascontiguousarray(widened.take(self._tree.rows, axis=0).T)

    def nearest(self, queries: Float32, k: int) -> Int32:
        """[Q, k]: each query's nearest points, nearest first, ties to the lower index, padded with -1."""
        check_points("queries", queries)
        neighbours = _empty_table(len(queries), k)
        if neighbours.size and self._size:
            widened = np.array(queries, np.float64, order="C")
            _query(self._tree, self._columns, widened, min(int(k), self._size), neighbours)
        return neighbours


def nearest_in(points: Float32, queries: Float32, k: int) -> Int32:
    return NearestSearch(points).nearest(queries, k)


def sorted_by_distance(points: Float32, rows: Int64, others: Int32) -> Int32:
    """`others` [len(rows), k] of the points at `rows`, in the order that `nearest_neighbours` gives them."""
    neighbours = np.full_like(others, -1)
    _sort_others(points, rows, others, neighbours)
    return neighbours


def _empty_table(size: int, k: int) -> Int32:
    if k < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    return np.full((size, k), -1, np.int32)


@njit(cache=True, nogil=True)
def _sort_others(points: Float32, rows: Int64, others: Int32, neighbours: Int32) -> None:
    best = np.empty(others.shape[1])
    for place, row in enumerate(rows):
        found, nearest = 0, neighbours[place]
        for other in others[place]:
            if other >= 0:
                squared = 0.0
                for axis in range(3):
                    squared += (np.float64(points[other, axis]) - points[row, axis]) ** 2
                found = offer(best, nearest, found, squared, other)


@njit(cache=True, nogil=True)
def _query(tree: Tree, columns: Float64, queries: Float64, k: int, neighbours: Int32) -> None:
    """Walk the tree for each query, the nearer child first. `columns` [3, N] follows `tree.rows`."""
    rows, spans, boxes, children, _ = tree
    x, y, z = columns[0], columns[1], columns[2]
    stack, gaps = np.empty(len(children), np.int32), np.empty(len(children))
    best, nearest = np.empty(k), np.empty(k, np.int32)
    for query in range(len(queries)):
        point = point_at(queries, query)
        found, depth, stack[0], gaps[0], best[k - 1] = 0, 1, 0, 0.0, np.inf
        while depth:
            depth -= 1
            node = uint64(stack[depth])
            if gaps[depth] > best[k - 1]:
                continue
            child = children[node]
            if child:
                one, other = gap_to_node(boxes, child, point), gap_to_node(boxes, child + 1, point)
                stack[depth], stack[depth + 1] = child + (one < other), child + (one >= other)
                gaps[depth], gaps[depth + 1] = max(one, other), min(one, other)
                depth += 2
                continue
            first = spans[node, 0]
            for j in range(uint64(first), uint64(min(spans[node, 1], first + max(LEAF_SIZE, k)))):
                squared = squared_distance((x[j], y[j], z[j]), point)
                if squared <= best[k - 1]:
                    found = offer(best, nearest, found, squared, rows[j])
        for i in range(k):
            neighbours[query, i] = nearest[i]
