"""A k-d tree, and the measures that its searches share.

Indices are unsigned where Numba's test for negative ones would slow a loop. Boxes and points are measured by
the same float64 formula, and rounding is monotonic, so nothing needs a safety margin.

Numba's cache watches only a kernel's own file: after an edit here, delete this folder's `__pycache__`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32, Int64

LEAF_SIZE = 32  # affects speed only

# Counting references to the arrays at each call would double the search's time.
WITHOUT_COUNTING: dict[str, Any] = {"cache": True, "nogil": True, "_nrt": False}

Point = tuple[float, float, float]
Box = tuple[Point, Point]  # lowest and highest corner
EMPTY_BOX = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)


class Tree(NamedTuple):
    """Node 0 is the root. A leaf larger than LEAF_SIZE holds copies of one point."""

    rows: Int32  # [N] each node's points are consecutive, and ascend within a leaf
    spans: Int32  # [nodes, 2] first and end position in `rows`
    boxes: Float64  # [nodes, 2, 3] tight around the node's points
    children: Int32  # [nodes] the first of two consecutive nodes; 0 for a leaf
    parents: Int32  # [nodes]


def check_points(name: str, points: Float32) -> None:
    if points.shape[1:] != (3,) or points.dtype != np.float32:
        raise ValueError(f"{name} must be float32 [N, 3], not {points.dtype} {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite")


def build_tree(points: Float64) -> tuple[Tree, Int64]:
    """The tree, and its leaves from left to right."""
    most_nodes = 2 * len(points)
    tree = Tree(
        rows=np.arange(len(points), dtype=np.int32),
        spans=np.empty((most_nodes, 2), np.int32),
        boxes=np.empty((most_nodes, 2, 3)),
        children=np.zeros(most_nodes, np.int32),
        parents=np.zeros(most_nodes, np.int32),
    )
    nodes = _grow(tree, points, np.empty_like(tree.rows))
    leaves = np.flatnonzero(tree.children[:nodes] == 0)
    return tree, leaves[np.argsort(tree.spans[leaves, 0])]


@njit(cache=True, nogil=True)
def _grow(tree: Tree, points: Float64, scratch: Int32) -> int:
    """Halve each box across its longest side, breadth first; return the number of nodes."""
    rows, spans, boxes, children, parents = tree
    spans[0, 0], spans[0, 1] = 0, len(rows)
    node, nodes = 0, 1
    while node < nodes:
        first, end = spans[node, 0], spans[node, 1]
        low, high = EMPTY_BOX
        for slot in range(uint64(first), uint64(end)):
            low, high = box_with((low, high), point_at(points, rows[slot]))
        longest = 0
        for axis in range(3):
            boxes[node, 0, axis], boxes[node, 1, axis] = low[axis], high[axis]
            if high[axis] - low[axis] > high[longest] - low[longest]:
                longest = axis
        if end - first > LEAF_SIZE and low[longest] < high[longest]:
            middle = (low[longest] + high[longest]) / 2
            split, above = first, 0
            for slot in range(uint64(first), uint64(end)):
                row = rows[uint64(split)] = scratch[uint64(above)] = rows[slot]
                is_below = points[uint64(row), longest] < middle
                split += is_below
                above += not is_below
            for i in range(above):
                rows[uint64(split + i)] = scratch[i]
            spans[nodes, 0], spans[nodes, 1] = first, split
            spans[nodes + 1, 0], spans[nodes + 1, 1] = split, end
            children[node], parents[nodes], parents[nodes + 1] = nodes, node, node
            nodes += 2
        node += 1
    return nodes


@njit(**WITHOUT_COUNTING, forceinline=True)
def offer(best: Float64, nearest: Int32, found: int, squared: float, other: int) -> int:
    """Offer a point to the `found` nearest so far; return how many there are now."""
    k, slot = len(best), found
    while slot > 0 and squared <= best[slot - 1] and (squared < best[slot - 1] or other < nearest[slot - 1]):
        if slot < k:
            best[slot], nearest[slot] = best[slot - 1], nearest[slot - 1]
        slot -= 1
    if slot < k:
        best[slot], nearest[slot] = squared, other
    return min(found + 1, k)


@njit(cache=True, nogil=True)
def gap_to_node(boxes: Float64, node: int, point: Point) -> float:
    """The squared distance from a point to a node's box."""
    return squared_gap((point, point), node_box(boxes, node))


@njit(cache=True, nogil=True)
def point_at(points: Float64, row: int) -> Point:
    return points[uint64(row), 0], points[uint64(row), 1], points[uint64(row), 2]


@njit(cache=True, nogil=True)
def box_with(box: Box, point: Point) -> Box:
    (low, high), (x, y, z) = box, point
    lowest = min(low[0], x), min(low[1], y), min(low[2], z)
    return lowest, (max(high[0], x), max(high[1], y), max(high[2], z))


@njit(cache=True, nogil=True)
def squared_distance(one: Point, other: Point) -> float:
    return (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2


@njit(cache=True, nogil=True)
def node_box(boxes: Float64, node: int) -> Box:
    low = (boxes[node, 0, 0], boxes[node, 0, 1], boxes[node, 0, 2])
    high = (boxes[node, 1, 0], boxes[node, 1, 1], boxes[node, 1, 2])
    return low, high


@njit(cache=True, nogil=True)
def squared_gap(one: Box, other: Box) -> float:
    x = max(one[0][0] - other[1][0], other[0][0] - one[1][0], 0.0)
    y = max(one[0][1] - other[1][1], other[0][1] - one[1][1], 0.0)
    z = max(one[0][2] - other[1][2], other[0][2] - one[1][2], 0.0)
    return x**2 + y**2 + z**2
