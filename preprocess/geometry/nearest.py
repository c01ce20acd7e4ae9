"""Exact nearest neighbours.

Within one cloud, the points of a k-d tree's leaf share one list of candidates, so the tree is walked once a
leaf. Each point takes a SIMD lane, and the candidates pass through a sorting network without branches, as
keys of rounded distance. Only a point with two keys that round alike needs an exact sort.

Indices are unsigned where Numba's test for negative ones would slow a loop. Boxes and points are measured by
the same float64 formula, and rounding is monotonic, so nothing needs a safety margin.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32, Int64

# These affect speed only.
LEAF_SIZE = 32  # also the lanes: a fixed loop length compiles to straight SIMD code
RANK_BLOCK = 6  # ranks that one pass of the network holds in registers
FIRST_REACH = 0.5  # squared reach over the squared diagonal of a box of k points
REACH_GROWTH = 3.0

_OFFERED = 4  # candidates in one pass of the network
_NO_KEY = 2**31 - 1

# Counting references to the arrays at each call would double the search's time.
_WITHOUT_COUNTING: dict[str, Any] = {"cache": True, "nogil": True, "_nrt": False}

Point = tuple[float, float, float]
Box = tuple[Point, Point]  # lowest and highest corner
_EMPTY_BOX = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)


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


class _Lanes(NamedTuple):
    """Points of one leaf. A key is a float32 squared distance with a candidate's place in its low bits."""

    rows: Int32  # [LEAF_SIZE]
    xyz: Float64  # [3, LEAF_SIZE], flat
    offered: Int32  # [_OFFERED, LEAF_SIZE], flat
    ranked: Int32  # [ranks, LEAF_SIZE], flat: each point's least keys, ascending


def nearest_neighbours(points: Float32, k: int) -> Int32:
    """[N, k]: each point's nearest other points, nearest first, ties to the lower index, padded with -1."""
    check_points("points", points)
    size = len(points)
    neighbours = _empty_table(size, k)
    if k == 0 or size < 2:
        return neighbours
    widened = np.array(points, np.float64, order="C")
    tree, leaves = build_tree(widened)
    x, y, z = np.empty((3, size))
    candidates = _Candidates(x, y, z, np.empty(size, np.int32))
    k = min(int(k), size - 1)
    ranks = -(-(k + 2) // RANK_BLOCK) * RANK_BLOCK  # the point itself, its neighbours, and one to show a tie
    rows, offered, ranked = (np.zeros(count * LEAF_SIZE, np.int32) for count in (1, _OFFERED, ranks))
    _search(
        tree,
        widened,
        leaves,
        k,
        candidates,
        _Lanes(rows, np.zeros(3 * LEAF_SIZE), offered, ranked),
        neighbours,
    )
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
        low, high = _EMPTY_BOX
        for slot in range(uint64(first), uint64(end)):
            low, high = _widened((low, high), _point(points, rows[slot]))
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
    tree: Tree,
    points: Float64,
    leaves: Int64,
    k: int,
    candidates: _Candidates,
    lanes: _Lanes,
    neighbours: Int32,
) -> None:
    """Serve a leaf's points from the candidates within a squared `reach`, widened until all have enough."""
    stack, best = np.empty(len(leaves), np.int32), np.empty(k)
    for leaf in leaves:
        for first in range(tree.spans[leaf, 0], tree.spans[leaf, 1], LEAF_SIZE):
            waiting = min(tree.spans[leaf, 1] - first, LEAF_SIZE)
            for lane in range(waiting):
                lanes.rows[lane] = tree.rows[first + lane]
            reach = _first_reach(tree, leaf, k)
            while waiting:
                count = _gather(
                    tree, points, _fill_lanes(lanes, waiting, points), reach, k, candidates, stack
                )
                enough = np.inf
                if count > k:
                    places = _rank(candidates, count, lanes)
                    waiting, enough = _serve(
                        candidates, count, lanes, waiting, places, reach, best, neighbours
                    )
                reach = min(reach * REACH_GROWTH, enough)


@njit(cache=True, nogil=True)
def _first_reach(tree: Tree, node: int, k: int) -> float:
    """Guess from the density of the least box around the node that holds k + 1 points, as if a surface."""
    while tree.spans[node, 1] - tree.spans[node, 0] <= k:
        node = tree.parents[node]
    low, high = _box(tree.boxes, node)
    squared_diagonal = _squared_distance(low, high)
    return FIRST_REACH * squared_diagonal * k / (tree.spans[node, 1] - tree.spans[node, 0])


@njit(**_WITHOUT_COUNTING)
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


@njit(**_WITHOUT_COUNTING)
def _fill_lanes(lanes: _Lanes, waiting: int, points: Float64) -> Box:
    """Returns the box around the waiting points."""
    box = _EMPTY_BOX
    for lane in range(waiting):
        point = _point(points, lanes.rows[lane])
        lanes.xyz[lane], lanes.xyz[LEAF_SIZE + lane], lanes.xyz[2 * LEAF_SIZE + lane] = point
        box = _widened(box, point)
    return box


@njit(**_WITHOUT_COUNTING)
def _rank(candidates: _Candidates, count: int, lanes: _Lanes) -> int:
    """Fill `lanes.ranked`, and return the mask of a key's place."""
    _, _, offered, ranked = lanes
    places = 1
    while places < count:
        places = 2 * places + 1
    for slot in range(len(ranked)):
        ranked[slot] = _NO_KEY
    for first in range(0, count, _OFFERED):
        for i in range(_OFFERED):
            place = min(first + i, count - 1)
            point, low_bits = _candidate(candidates, place), first + i if first + i < count else _NO_KEY
            for lane in range(LEAF_SIZE):
                rounded = np.float32(_squared_distance(point, _lane_point(lanes, lane))).view(np.int32)
                offered[uint64(i * LEAF_SIZE + lane)] = rounded & ~places | low_bits
        for block in range(0, len(ranked), RANK_BLOCK * LEAF_SIZE):
            _keep_least(ranked[block:], offered)
    return places


@njit(**_WITHOUT_COUNTING, forceinline=True)
def _keep_least(ranked: Int32, offered: Int32) -> None:
    """Insert the offered keys into RANK_BLOCK ranks. The keys that fall out take their place."""
    for lane in range(LEAF_SIZE):
        a, b = offered[lane], offered[LEAF_SIZE + lane]
        c, d = offered[2 * LEAF_SIZE + lane], offered[3 * LEAF_SIZE + lane]
        for rank in range(RANK_BLOCK):
            key = ranked[rank * LEAF_SIZE + lane]
            key, a = min(key, a), max(key, a)
            key, b = min(key, b), max(key, b)
            key, c = min(key, c), max(key, c)
            ranked[rank * LEAF_SIZE + lane], d = min(key, d), max(key, d)
        offered[lane], offered[LEAF_SIZE + lane] = a, b
        offered[2 * LEAF_SIZE + lane], offered[3 * LEAF_SIZE + lane] = c, d


@njit(**_WITHOUT_COUNTING)
def _serve(
    candidates: _Candidates,
    count: int,
    lanes: _Lanes,
    waiting: int,
    places: int,
    reach: float,
    best: Float64,
    neighbours: Int32,
) -> tuple[int, float]:
    """Write each point's neighbours. Returns how many points need a wider reach, and one that is enough."""
    k, ranked, unserved, enough = len(best), lanes.ranked, 0, 0.0
    for lane in range(waiting):
        row, point, tied = lanes.rows[lane], _lane_point(lanes, lane), False
        nearest = neighbours[row]
        for rank in range(k):
            key = ranked[uint64((rank + 1) * LEAF_SIZE + lane)]
            nearest[rank] = candidates.rows[uint64(key & places)]
            tied |= key ^ ranked[uint64(rank * LEAF_SIZE + lane)] <= places
        tied |= key ^ ranked[uint64((k + 1) * LEAF_SIZE + lane)] <= places
        farthest = _squared_distance(_candidate(candidates, key & places), point)
        if tied:
            found = 0
            for rank in range(k + 1):
                place = ranked[uint64(rank * LEAF_SIZE + lane)] & places
                farthest = max(farthest, _squared_distance(_candidate(candidates, place), point))
            for place in range(count):
                squared = _squared_distance(_candidate(candidates, place), point)
                if squared <= farthest and candidates.rows[place] != row:
                    found = _insert(best, nearest, found, squared, candidates.rows[place])
        if farthest > reach:
            lanes.rows[unserved], enough = row, max(enough, farthest)
            unserved += 1
    return unserved, enough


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
                squared = _squared_distance((x[j], y[j], z[j]), point)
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


@njit(**_WITHOUT_COUNTING, forceinline=True)
def _candidate(candidates: _Candidates, place: int) -> Point:
    return candidates.x[uint64(place)], candidates.y[uint64(place)], candidates.z[uint64(place)]


@njit(**_WITHOUT_COUNTING, forceinline=True)
def _lane_point(lanes: _Lanes, lane: int) -> Point:
    return lanes.xyz[lane], lanes.xyz[LEAF_SIZE + lane], lanes.xyz[2 * LEAF_SIZE + lane]


@njit(cache=True, nogil=True)
def _widened(box: Box, point: Point) -> Box:
    (low, high), (x, y, z) = box, point
    return (min(low[0], x), min(low[1], y), min(low[2], z)), (
        max(high[0], x),
        max(high[1], y),
        max(high[2], z),
    )


@njit(cache=True, nogil=True)
def _squared_distance(one: Point, other: Point) -> float:
    return (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2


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
