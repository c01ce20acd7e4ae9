"""Exact nearest neighbours.

Within one cloud, the points of a k-d tree's leaf share one list of candidates, so the tree is walked once a
leaf and the work for each point is a few flat loops that vectorise. Indices are unsigned where Numba's test
for negative ones would slow such a loop. Boxes and points are measured by the same float64 formula, and
rounding is monotonic, so pruning needs no safety margin.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32, Int64

# These affect speed only.
LEAF_SIZE = 48
SORT_BLOCK = 32  # a fixed loop length, which compiles to straight SIMD code
CUTOFF_TRIALS = 6
CUTOFF_SLACK = 1.4  # a point's first trial over the squared distance of the last point's farthest neighbour
FIRST_REACH = 0.4  # squared reach over the squared diagonal of a box of k points
REACH_GROWTH = 3.0

# Counting references to the arrays at each call would double the search's time.
_WITHOUT_COUNTING: dict[str, Any] = {"cache": True, "nogil": True, "_nrt": False}

Point = tuple[float, float, float]
Box = tuple[Point, Point]  # lowest and highest corner


class Tree(NamedTuple):
    """Node 0 is the root. A leaf larger than LEAF_SIZE holds copies of one point."""

    rows: Int32  # [N] each node's points are consecutive, and ascend within a leaf
    spans: Int32  # [nodes, 2] first and end position in `rows`
    boxes: Float64  # [nodes, 2, 3] tight around the node's points
    children: Int32  # [nodes] the first of two consecutive nodes; 0 for a leaf
    parents: Int32  # [nodes]


class _Candidates(NamedTuple):
    """Room for N points; the functions below use the first `count`."""

    x: Float64
    y: Float64
    z: Float64
    rows: Int32
    squared: Float64  # distance to the point being served


def nearest_neighbours(points: Float32, k: int) -> Int32:
    """[N, k]: each point's nearest other points, nearest first, ties to the lower index, padded with -1."""
    check_points("points", points)
    size = len(points)
    neighbours = _empty_table(size, k)
    if k == 0 or size < 2:
        return neighbours
    widened = np.array(points, np.float64, order="C")
    tree, leaves = build_tree(widened)
    x, y, z, squared = np.empty((4, size))
    candidates = _Candidates(x, y, z, np.empty(size, np.int32), squared)
    _search(tree, widened, leaves, min(int(k), size - 1), candidates, neighbours)
    return neighbours


def nearest_in(points: Float32, queries: Float32, k: int) -> Int32:
    """[Q, k]: the points nearest to each query, nearest first, ties to the lower index, padded with -1."""
    check_points("points", points)
    check_points("queries", queries)
    neighbours = _empty_table(len(queries), k)
    if neighbours.size and len(points):
        widened = np.array(points, np.float64, order="C")
        tree, _ = build_tree(widened)
        columns = np.ascontiguousarray(widened[tree.rows].T)
        _query(tree, columns, np.array(queries, np.float64, order="C"), min(int(k), len(points)), neighbours)
    return neighbours


def sorted_by_distance(points: Float32, rows: Int64, others: Int32) -> Int32:
    """`others` [len(rows), k] of the points at `rows`, in the order that `nearest_neighbours` gives them."""
    neighbours = np.full_like(others, -1)
    _sort_others(points, rows, others, neighbours)
    return neighbours


def check_points(name: str, points: Float32) -> None:
    if points.shape[1:] != (3,) or points.dtype != np.float32:
        raise ValueError(f"{name} must be float32 [N, 3], not {points.dtype} {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite")


def _empty_table(size: int, k: int) -> Int32:
    if k < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    return np.full((size, k), -1, np.int32)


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
        low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
        for slot in range(uint64(first), uint64(end)):
            x, y, z = _point(points, rows[slot])
            low = (min(low[0], x), min(low[1], y), min(low[2], z))
            high = (max(high[0], x), max(high[1], y), max(high[2], z))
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
            spans[nodes, 0], spans[nodes, 1], spans[nodes + 1, 0], spans[nodes + 1, 1] = (
                first,
                split,
                split,
                end,
            )
            children[node], parents[nodes], parents[nodes + 1] = nodes, node, node
            nodes += 2
        node += 1
    return nodes


@njit(cache=True, nogil=True)
def _search(
    tree: Tree, points: Float64, leaves: Int64, k: int, candidates: _Candidates, neighbours: Int32
) -> None:
    """Serve a leaf's points from the candidates within a squared `reach`, widened until all have enough."""
    room = (3 * k // 2 // SORT_BLOCK + 1) * SORT_BLOCK
    stack, pending = np.empty(len(leaves), np.int32), np.empty(len(points), np.int32)
    shortlist, keys, best = np.empty(len(points), np.int32), np.empty((2, room), np.int32), np.empty(k)
    for leaf in leaves:
        first, end = tree.spans[leaf, 0], tree.spans[leaf, 1]
        waiting = end - first
        for i in range(waiting):
            pending[i] = tree.rows[first + i]
        reach = guess = _first_reach(tree, leaf, k)
        while waiting:
            count = _gather(tree, points, _box(tree.boxes, leaf), reach, k, candidates, stack)
            unserved = 0
            for i in range(waiting):
                row = pending[i]
                _measure(candidates, count, _point(points, row))
                cutoff = _cutoff(candidates.squared, count, k, room, guess, reach)
                if cutoff < 0:
                    pending[unserved] = row
                    unserved += 1
                    continue
                listed = _list_within(candidates.squared, count, cutoff, shortlist)
                if listed <= room and cutoff > 0:
                    _sort_roughly(shortlist, listed, candidates.squared, cutoff, keys)
                _insert_nearest(candidates, shortlist, listed, row, best, neighbours)
                guess = best[k - 1] * CUTOFF_SLACK
            waiting = unserved
            reach *= REACH_GROWTH


@njit(cache=True, nogil=True)
def _first_reach(tree: Tree, node: int, k: int) -> float:
    """Guess from the density of the least box around the node that holds k + 1 points, as if a surface."""
    while tree.spans[node, 1] - tree.spans[node, 0] <= k:
        node = tree.parents[node]
    low, high = _box(tree.boxes, node)
    squared_diagonal = _squared_gap((low, low), (high, high))
    return FIRST_REACH * squared_diagonal * k / (tree.spans[node, 1] - tree.spans[node, 0])


@njit(cache=True, nogil=True)
def _gather(
    tree: Tree, points: Float64, box: Box, reach: float, k: int, candidates: _Candidates, stack: Int32
) -> int:
    """Make candidates of the points within the squared distance `reach` of the box; return their count."""
    count, stack[0], depth = 0, 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        if _squared_gap(box, _box(tree.boxes, node)) > reach:
            continue
        if tree.children[node]:
            stack[depth], stack[depth + 1] = tree.children[node], tree.children[node] + 1
            depth += 2
            continue
        first = tree.spans[node, 0]
        end = min(tree.spans[node, 1], first + max(LEAF_SIZE, k + 1))  # later copies lose every tie
        for slot in range(uint64(first), uint64(end)):
            point, i = _point(points, tree.rows[slot]), uint64(count)
            candidates.x[i], candidates.y[i], candidates.z[i] = point
            candidates.rows[i] = tree.rows[slot]
            count += _squared_gap(box, (point, point)) <= reach
    return count


@njit(cache=True, nogil=True)
def _measure(candidates: _Candidates, count: int, point: Point) -> None:
    x, y, z, _, squared = candidates
    for i in range(count):
        squared[i] = (x[i] - point[0]) ** 2 + (y[i] - point[1]) ** 2 + (z[i] - point[2]) ** 2


@njit(cache=True, nogil=True, error_model="numpy")
def _cutoff(squared: Float64, count: int, k: int, room: int, guess: float, reach: float) -> float:
    """A squared distance up to `reach` that admits more than k candidates, ideally at most `room`; or -1."""
    low, high = 0.0, reach
    trial = min(guess, reach)
    for _ in range(CUTOFF_TRIALS):
        within = _count_within(squared, count, trial)
        if k < within <= room:
            return trial
        if within > room:
            high = trial
        elif trial < reach:
            low = trial
        else:
            return -1.0
        trial = min(trial * (k + room) / (2 * within), reach)
        if not low < trial <= high:
            trial = (low + high) / 2
    return high if _count_within(squared, count, high) > k else -1.0


@njit(cache=True, nogil=True)
def _count_within(squared: Float64, count: int, cutoff: float) -> int:
    within = 0
    for i in range(count):
        within += squared[i] <= cutoff
    return within


@njit(cache=True, nogil=True)
def _list_within(squared: Float64, count: int, cutoff: float, shortlist: Int32) -> int:
    listed = 0
    for i in range(count):
        shortlist[uint64(listed)] = i
        listed += squared[i] <= cutoff
    return listed


@njit(cache=True, nogil=True, error_model="numpy")
def _sort_roughly(shortlist: Int32, listed: int, squared: Float64, cutoff: float, scratch: Int32) -> None:
    """Rank by quantised distance without branching, so that the exact insertion seldom moves anything."""
    keys, unsorted = scratch[0], scratch[1]
    room = len(keys)
    scale = (2**30 // room) / cutoff
    for i in range(room):
        keys[i] = 2**31 - 1
    for i in range(listed):
        keys[i] = int(squared[uint64(shortlist[i])] * scale) * room + i
        unsorted[i] = shortlist[i]
    for i in range(listed):
        rank = np.int32(0)
        for block in range(room // SORT_BLOCK):
            for j in range(SORT_BLOCK):
                rank = np.int32(rank + (keys[uint64(block * SORT_BLOCK + j)] < keys[i]))
        shortlist[uint64(rank)] = unsorted[i]


@njit(**_WITHOUT_COUNTING)
def _insert_nearest(
    candidates: _Candidates, shortlist: Int32, listed: int, row: int, best: Float64, neighbours: Int32
) -> None:
    """Write the shortlist's nearest into `neighbours[row]`, and their squared distances into `best` [k]."""
    found, nearest = 0, neighbours[row]
    for i in range(listed):
        squared, other = candidates.squared[uint64(shortlist[i])], candidates.rows[uint64(shortlist[i])]
        if other != row:
            found = _insert(best, nearest, found, squared, other)


@njit(**_WITHOUT_COUNTING, forceinline=True)
def _insert(best: Float64, nearest: Int32, found: int, squared: float, other: int) -> int:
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
def _sort_others(points: Float32, rows: Int64, others: Int32, neighbours: Int32) -> None:
    best = np.empty(others.shape[1])
    for place, row in enumerate(rows):
        found, nearest = 0, neighbours[place]
        for other in others[place]:
            if other >= 0:
                squared = 0.0
                for axis in range(3):
                    squared += (np.float64(points[other, axis]) - points[row, axis]) ** 2
                found = _insert(best, nearest, found, squared, other)


@njit(cache=True, nogil=True)
def _query(tree: Tree, columns: Float64, queries: Float64, k: int, neighbours: Int32) -> None:
    """Walk the tree for each query, the nearer child first. `columns` [3, N] follows `tree.rows`."""
    rows, spans, boxes, children, _ = tree
    x, y, z = columns[0], columns[1], columns[2]
    stack, gaps = np.empty(len(children), np.int32), np.empty(len(children))
    best, nearest = np.empty(k), np.empty(k, np.int32)
    for query in range(len(queries)):
        point = _point(queries, query)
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
                squared = (x[j] - point[0]) ** 2 + (y[j] - point[1]) ** 2 + (z[j] - point[2]) ** 2
                if squared <= best[k - 1]:
                    found = _insert(best, nearest, found, squared, rows[j])
        for i in range(k):
            neighbours[query, i] = nearest[i]


@njit(cache=True, nogil=True)
def gap_to_node(boxes: Float64, node: int, point: Point) -> float:
    """The squared distance from a point to a node's box."""
    return _squared_gap((point, point), _box(boxes, node))


@njit(cache=True, nogil=True)
def _point(points: Float64, row: int) -> Point:
    return points[uint64(row), 0], points[uint64(row), 1], points[uint64(row), 2]


@njit(cache=True, nogil=True)
def _box(boxes: Float64, node: int) -> Box:
    low = (boxes[node, 0, 0], boxes[node, 0, 1], boxes[node, 0, 2])
    high = (boxes[node, 1, 0], boxes[node, 1, 1], boxes[node, 1, 2])
    return low, high


@njit(cache=True, nogil=True)
def _squared_gap(one: Box, other: Box) -> float:
    x = max(one[0][0] - other[1][0], other[0][0] - one[1][0], 0.0)
    y = max(one[0][1] - other[1][1], other[0][1] - one[1][1], 0.0)
    z = max(one[0][2] - other[1][2], other[0][2] - one[1][2], 0.0)
    return x**2 + y**2 + z**2
