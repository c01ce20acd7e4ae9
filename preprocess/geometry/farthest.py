"""Exact farthest-point sampling.

Each node of a k-d tree knows its point farthest from those taken. A new point can change only the nodes
whose boxes are nearer to it than that, so a step visits a few leaves rather than the cloud.
"""

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32
from preprocess.geometry.canonical import canonical_order
from preprocess.geometry.kd_tree import Tree, build_tree, check_points, gap_to_node

_TAKEN = -1.0  # below every squared distance, so that copies of a taken point come before it


def coordinate_order(xyz: Float32) -> Int32:
    """Rows by x, then y, then z."""
    check_points("xyz", xyz)
    return canonical_order(xyz, np.ones(len(xyz), bool))


def farthest_points(xyz: Float32, count: int, start: int | None = None) -> Int32:
    """[count] distinct rows in the order taken, each the farthest from those before it.

    The default start, and the winner of a tie, is the first point by x, then y, then z.
    """
    order = coordinate_order(xyz)
    if not 0 <= count <= len(xyz):
        raise ValueError(f"count must lie in [0, {len(xyz)}], but is {count}")
    if start is not None and not 0 <= start < len(xyz):
        raise ValueError(f"start must lie in [0, {len(xyz)}), but is {start}")
    taken = np.empty(count, np.int32)
    if count:
        points = xyz[order].astype(np.float64)
        tree, _ = build_tree(points)
        first = 0 if start is None else int(np.argmax(order == start))
        _sample(tree, np.ascontiguousarray(points[tree.rows].T), int(np.argmax(tree.rows == first)), taken)
    return order[taken]


@njit(cache=True, nogil=True)
def _sample(tree: Tree, columns: Float64, slot: int, taken: Int32) -> None:
    """`columns` [3, N] follows `tree.rows`, and a slot is a position in both."""
    rows, spans, boxes, children, _ = tree
    x, y, z = columns[0], columns[1], columns[2]
    squared = np.full(len(rows), np.inf)  # from each slot to the nearest point taken
    # Such floats sort as their bits do, and only an integer maximum vectorises.
    bits = squared.view(np.int64)
    farthest, winners = np.full(len(children), np.inf), np.zeros(len(children), np.int32)
    visited = np.zeros(len(children), np.int32)
    for step in range(len(taken)):
        taken[step], squared[slot] = rows[slot], _TAKEN
        point = (x[slot], y[slot], z[slot])
        done, queued = 0, 1
        while done < queued:
            child = children[uint64(visited[uint64(done)])]
            done += 1
            if child:
                for node in (uint64(child), uint64(child + 1)):
                    visited[uint64(queued)] = node
                    queued += gap_to_node(boxes, node, point) <= farthest[node]
        for i in range(queued - 1, -1, -1):
            node = uint64(visited[i])
            if children[node]:
                one, other = uint64(children[node]), uint64(children[node] + 1)
                if farthest[other] > farthest[one] or (
                    farthest[other] == farthest[one] and rows[winners[other]] < rows[winners[one]]
                ):
                    one = other
                farthest[node], winners[node] = farthest[one], winners[one]
                continue
            first, end = uint64(spans[node, 0]), uint64(spans[node, 1])
            for j in range(first, end):
                distance = (x[j] - point[0]) ** 2 + (y[j] - point[1]) ** 2 + (z[j] - point[2]) ** 2
                squared[j] = distance if distance < squared[j] else squared[j]
            most = bits[first]
            for j in range(first, end):
                most = max(most, bits[j])
            while bits[first] != most:
                first += uint64(1)
            farthest[node], winners[node] = squared[first], first
        slot = winners[0]
