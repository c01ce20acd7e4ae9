"""The search for the nearest neighbours within one cloud, a leaf at a time.

The points of a k-d tree's leaf share one list of candidates, so the tree is walked once a leaf. Each point
takes one of LEAF_SIZE SIMD lanes, since a fixed loop length compiles to straight code. The candidates pass
through a sorting network without branches, as keys of rounded distance. Only a point with two keys that round
alike needs an exact sort.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float64, Int32, Int64
from preprocess.geometry.kd_tree import (
    EMPTY_BOX,
    LEAF_SIZE,
    WITHOUT_COUNTING,
    Box,
    Point,
    Tree,
    box_with,
    build_tree,
    node_box,
    offer,
    point_at,
    squared_distance,
    squared_gap,
)

# These affect speed only.
RANK_BLOCK = 6  # ranks that one pass of the network holds in registers
FIRST_REACH = 0.5  # squared reach over the squared diagonal of a box of k points
REACH_GROWTH = 3.0

_OFFERED = 4  # candidates in one pass of the network
_NO_KEY = 2**31 - 1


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


def search_leaves(points: Float64, k: int, neighbours: Int32) -> None:
    """Fill the first k columns of `neighbours`, for 0 < k < N."""
    tree, leaves = build_tree(points)
    x, y, z = np.empty((3, len(points)))
    candidates = _Candidates(x, y, z, np.empty(len(points), np.int32))
    ranks = -(-(k + 2) // RANK_BLOCK) * RANK_BLOCK  # the point itself, its neighbours, and one to show a tie
    rows, offered, ranked = (np.zeros(count * LEAF_SIZE, np.int32) for count in (1, _OFFERED, ranks))
    lanes = _Lanes(rows, np.zeros(3 * LEAF_SIZE), offered, ranked)
    _search(tree, points, leaves, k, candidates, lanes, neighbours)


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
    low, high = node_box(tree.boxes, node)
    squared_diagonal = squared_distance(low, high)
    return FIRST_REACH * squared_diagonal * k / (tree.spans[node, 1] - tree.spans[node, 0])


@njit(**WITHOUT_COUNTING)
def _gather(
    tree: Tree, points: Float64, box: Box, reach: float, k: int, candidates: _Candidates, stack: Int32
) -> int:
    """Make candidates of the points within the squared distance `reach` of the box; return their count."""
    count, stack[0], depth = 0, 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        if squared_gap(box, node_box(tree.boxes, node)) > reach:
            continue
        if tree.children[node]:
            stack[depth], stack[depth + 1] = tree.children[node], tree.children[node] + 1
            depth += 2
            continue
        first = tree.spans[node, 0]
        end = min(tree.spans[node, 1], first + max(LEAF_SIZE, k + 1))  # later copies lose every tie
        for slot in range(uint64(first), uint64(end)):
            point, i = point_at(points, tree.rows[slot]), uint64(count)
            candidates.x[i], candidates.y[i], candidates.z[i] = point
            candidates.rows[i] = tree.rows[slot]
            count += squared_gap(box, (point, point)) <= reach
    return count


@njit(**WITHOUT_COUNTING)
def _fill_lanes(lanes: _Lanes, waiting: int, points: Float64) -> Box:
    """Returns the box around the waiting points."""
    box = EMPTY_BOX
    for lane in range(waiting):
        point = point_at(points, lanes.rows[lane])
        lanes.xyz[lane], lanes.xyz[LEAF_SIZE + lane], lanes.xyz[2 * LEAF_SIZE + lane] = point
        box = box_with(box, point)
    return box


@njit(**WITHOUT_COUNTING)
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
                rounded = np.float32(squared_distance(point, _lane_point(lanes, lane))).view(np.int32)
                offered[uint64(i * LEAF_SIZE + lane)] = rounded & ~places | low_bits
        for block in range(0, len(ranked), RANK_BLOCK * LEAF_SIZE):
            _keep_least(ranked[block:], offered)
    return places


@njit(**WITHOUT_COUNTING, forceinline=True)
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


@njit(**WITHOUT_COUNTING)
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
        farthest = squared_distance(_candidate(candidates, key & places), point)
        if tied:
            found = 0
            for rank in range(k + 1):
                place = ranked[uint64(rank * LEAF_SIZE + lane)] & places
                farthest = max(farthest, squared_distance(_candidate(candidates, place), point))
            for place in range(count):
                squared = squared_distance(_candidate(candidates, place), point)
                if squared <= farthest and candidates.rows[place] != row:
                    found = offer(best, nearest, found, squared, candidates.rows[place])
        if farthest > reach:
            lanes.rows[unserved], enough = row, max(enough, farthest)
            unserved += 1
    return unserved, enough


@njit(**WITHOUT_COUNTING, forceinline=True)
def _candidate(candidates: _Candidates, place: int) -> Point:
    return candidates.x[uint64(place)], candidates.y[uint64(place)], candidates.z[uint64(place)]


@njit(**WITHOUT_COUNTING, forceinline=True)
def _lane_point(lanes: _Lanes, lane: int) -> Point:
    return lanes.xyz[lane], lanes.xyz[LEAF_SIZE + lane], lanes.xyz[2 * LEAF_SIZE + lane]
