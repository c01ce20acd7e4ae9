"""What a network reads: clouds packed end to end. Indices are int64 rows of the whole batch, -1 for none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any, Self

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feast.ops.neighbours import NeighbourTable, finer_table
from preprocess.arrays import Array


@dataclass(frozen=True)
class Level:
    sizes: tuple[int, ...]  # voxels of each cloud
    from_finer: Tensor  # [F] this level's row for each voxel of the level below; at level 0, for each point
    finer_offsets: Tensor  # [F, 3] from that row's centroid to the finer voxel or point, in voxel edges
    cells: Tensor  # [V, 3] int32 floor(xyz / edge), in Z-order; they may be negative
    adjacent: Tensor  # [V, 27] int32; on its way from the trainer's loader it may be empty: see `Batch.to`
    orders: dict[str, Tensor]  # [V] each; a cloud's rows stay within its own span

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def neighbours(self) -> NeighbourTable:
        """Shared by the level's convolutions, since it keeps what they derive from `adjacent`."""
        return NeighbourTable(self.adjacent) if torch.compiler.is_compiling() else self._neighbours

    @cached_property  # which holds a lock that `torch.compile` cannot trace
    def _neighbours(self) -> NeighbourTable:
        return NeighbourTable(self.adjacent)


@dataclass(frozen=True)
class RangeView:
    point_to_cell: Tensor  # [N] cells are numbered scan by scan, then row by row
    cell_to_point: Tensor  # [scans, height, width]; a mixed cloud has several scans


@dataclass(frozen=True)
class Pairing:
    """Voxels or range cells ("items") against image regions, numbered image by image, then row by row."""

    regions: Tensor  # [R] the regions that have a central item
    slots: Tensor  # [R, S] that item and its neighbours
    items: Tensor  # [M] an item, once for each camera that sees it
    windows: Tensor  # [M, 9] the regions around it in that camera; column 4 is its own


@dataclass(frozen=True)
class CameraView:
    stacks: list[Tensor]  # uint8 RGB [images, height, width, 3] for each run of images of one size
    region_count: int
    voxels: Pairing
    range_cells: Pairing | None

    @property
    def images(self) -> list[Tensor]:
        return [image for stack in self.stacks for image in stack]


@dataclass(frozen=True)
class ImageFeatures:
    """A frozen encoder's features for points that a camera sees: in training, for a sample of them."""

    points: Tensor  # [M]
    corners: Tensor  # [M, 4] the rows of `cells` around each point's pixel
    weights: Tensor  # [M, 4]
    cells: Tensor  # [K, channels]

    def interpolated(self, cells: Tensor) -> Tensor:
        """A row for each of the points, from any values with a row for each cell."""
        return functional.embedding_bag(
            self.corners, cells.float(), per_sample_weights=self.weights, mode="sum"
        )


class Pinnable:
    """PyTorch's loader calls this method, in a thread of its own, to make uploads asynchronous."""

    def pin_memory(self) -> Self:
        return map_tensors(self, Tensor.pin_memory)


@dataclass(frozen=True)
class Clouds(Pinnable, ABC):
    """What the trainer needs of any model's batch."""

    frame_ids: list[str]
    sizes: tuple[int, ...]  # points of each cloud
    xyz: Tensor  # [N, 3] metres, after augmentation
    features: Tensor  # [N, F]
    classes: Tensor  # [N] -1 where unlabelled; in classification [clouds]

    @classmethod
    @abstractmethod
    def pack(cls, batches: Sequence[Any]) -> Self: ...

    @property
    def cost(self) -> int:
        """What `train.voxel_budget` counts."""
        return len(self.xyz)

    def to(self, device: torch.device | str) -> Self:
        return to_device(self, torch.device(device))

    def without_camera(self) -> Self:
        return self


@dataclass(frozen=True)
class Batch(Clouds):
    """A voxel model's batch. The features are the cache's, and then any heights in columns."""

    levels: list[Level]  # the finest first
    range_view: RangeView | None
    camera_view: CameraView | None
    image_features: ImageFeatures | None = None

    @classmethod
    def pack(cls, batches: Sequence["Batch"]) -> "Batch":
        return _pack(batches)

    @property
    def cost(self) -> int:
        return len(self.levels[0])

    @property
    def point_to_voxel(self) -> Tensor:
        return self.levels[0].from_finer

    @property
    def coordinates(self) -> Tensor:
        """int32 [V, 4]: each finest voxel's cloud, and its x, y and z from 0, as spconv takes them."""
        clouds = enumerate(self.levels[0].cells.split(list(self.levels[0].sizes)))
        return torch.cat([functional.pad(cells - cells.amin(0), (1, 0), value=n) for n, cells in clouds])

    def to(self, device: torch.device | str) -> "Batch":
        """Missing tables of neighbours are built on the device. They would be half of a batch's bytes."""
        moved = super().to(device)
        levels = moved.levels[-1:]
        for level in reversed(moved.levels[:-1]):
            if len(level.adjacent) < len(level):
                table = finer_table(level.cells, levels[0].from_finer, levels[0].adjacent)
                level = replace(level, adjacent=table)
            levels.insert(0, level)
        return replace(moved, levels=levels)

    def without_camera(self) -> "Batch":
        return replace(self, camera_view=None, image_features=None)


def index_tensor(indices: Array) -> Tensor:
    return torch.from_numpy(indices.astype(np.int64, copy=False))


def to_device[Record](value: Record, device: torch.device) -> Record:
    """An upload from memory that is not pinned may wait for all the work that the GPU has been given."""

    def moved(tensor: Tensor) -> Tensor:
        pinned = tensor.pin_memory() if tensor.is_cpu and device.type == "cuda" else tensor
        return pinned.to(device, non_blocking=True)

    return map_tensors(value, moved)


def map_tensors[Record](value: Record, change: Callable[[Tensor], Tensor]) -> Record:
    """A batch, or any part of one, with every tensor changed."""
    changed: Any = value
    if isinstance(value, Tensor):
        changed = change(value)
    elif isinstance(value, list):
        changed = [map_tensors(item, change) for item in value]
    elif isinstance(value, dict):
        changed = {name: map_tensors(item, change) for name, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        changed = replace(
            value, **{part.name: map_tensors(getattr(value, part.name), change) for part in fields(value)}
        )
    return changed


def _pack(batches: Sequence[Batch]) -> Batch:
    points = [len(batch.xyz) for batch in batches]
    ranges = [batch.range_view for batch in batches if batch.range_view]
    cells = [view.cell_to_point.numel() for view in ranges]
    voxels = [len(batch.levels[0]) for batch in batches]
    seen = {number: batch.camera_view for number, batch in enumerate(batches) if batch.camera_view}
    first_voxels, first_cells = (list(accumulate(counts, initial=0)) for counts in (voxels, cells or voxels))
    cameras = [_moved(view, first_voxels[number], first_cells[number]) for number, view in seen.items()]
    range_view = None
    if ranges:
        range_view = RangeView(
            shifted([view.point_to_cell for view in ranges], cells),
            shifted([view.cell_to_point for view in ranges], points),
        )
    return Batch(
        frame_ids=[frame_id for batch in batches for frame_id in batch.frame_ids],
        sizes=tuple(size for batch in batches for size in batch.sizes),
        xyz=torch.cat([batch.xyz for batch in batches]),
        features=torch.cat([batch.features for batch in batches]),
        classes=torch.cat([batch.classes for batch in batches]),
        levels=[_pack_levels(levels) for levels in zip(*(batch.levels for batch in batches), strict=True)],
        range_view=range_view,
        camera_view=pack_cameras(cameras) if cameras else None,
        image_features=_pack_image_features(batches),
    )


def _pack_image_features(batches: Sequence[Batch]) -> ImageFeatures | None:
    starts = accumulate((len(batch.xyz) for batch in batches), initial=0)
    seen = {
        start: one.image_features for one, start in zip(batches, starts, strict=False) if one.image_features
    }
    if not (parts := list(seen.values())):
        return None
    return ImageFeatures(
        points=_offset([part.points for part in parts], list(seen)),
        corners=shifted([part.corners for part in parts], [len(part.cells) for part in parts]),
        weights=torch.cat([part.weights for part in parts]),
        cells=torch.cat([part.cells for part in parts]),
    )


def pack_cameras(views: Sequence[CameraView]) -> CameraView:
    """Views whose items are already rows of one batch."""
    regions = [view.region_count for view in views]
    stacks = [stack for view in views for stack in view.stacks]
    range_pairings = [view.range_cells for view in views if view.range_cells]
    return CameraView(
        stacks=[torch.cat(list(run)) for _, run in groupby(stacks, lambda stack: stack.shape[1:])],
        region_count=sum(regions),
        voxels=_pack_pairings([view.voxels for view in views], regions),
        range_cells=_pack_pairings(range_pairings, regions) if range_pairings else None,
    )


def _moved(view: CameraView, first_voxel: int, first_cell: int) -> CameraView:
    def move(pairing: Pairing, first: int) -> Pairing:
        return replace(pairing, slots=_offset([pairing.slots], [first]), items=pairing.items + first)

    return replace(
        view,
        voxels=move(view.voxels, first_voxel),
        range_cells=view.range_cells and move(view.range_cells, first_cell),
    )


def _pack_levels(levels: Sequence[Level]) -> Level:
    voxels = [len(level) for level in levels]
    return Level(
        sizes=tuple(size for level in levels for size in level.sizes),
        from_finer=shifted([level.from_finer for level in levels], voxels),
        finer_offsets=torch.cat([level.finer_offsets for level in levels]),
        cells=torch.cat([level.cells for level in levels]),
        adjacent=shifted([level.adjacent for level in levels], voxels),
        orders={name: shifted([level.orders[name] for level in levels], voxels) for name in levels[0].orders},
    )


def _pack_pairings(pairings: Sequence[Pairing], regions: Sequence[int]) -> Pairing:
    return Pairing(
        regions=shifted([pairing.regions for pairing in pairings], regions),
        slots=torch.cat([pairing.slots for pairing in pairings]),
        items=torch.cat([pairing.items for pairing in pairings]),
        windows=shifted([pairing.windows for pairing in pairings], regions),
    )


def shifted(indices: Sequence[Tensor], counts: Sequence[int]) -> Tensor:
    """Concatenate indices into parts of these lengths, as indices into the parts' concatenation."""
    return _offset(indices, list(accumulate(counts[:-1], initial=0)))


def _offset(indices: Sequence[Tensor], starts: Sequence[int]) -> Tensor:
    """In one pass, since indices are most of a batch's bytes."""
    parts = [part.numpy() for part in indices]
    packed = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    targets = np.split(packed, np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))
    for part, start, target in zip(parts, starts, targets, strict=True):
        _add_to_rows(part.ravel(), start, target.reshape(part.size))
    return torch.from_numpy(packed)


@numba.njit(cache=True, nogil=True)
def _add_to_rows(indices: Array, start: int, target: Array) -> None:
    for place in range(len(indices)):
        target[place] = indices[place] + (start if indices[place] >= 0 else 0)
