"""The sparse convolution, forward and backward, against spconv's own layer at each of `base`'s levels."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.gpu.bench import DTYPES, Bench, Work, both_passes
from benchmarks.gpu.floors import Floors
from benchmarks.gpu.plans import BASE, scan_voxels
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from preprocess.geometry.adjacency import adjacency_tables


def measure(bench: Bench) -> None:
    floors, voxels = Floors(bench), scan_voxels(bench)
    for name, dtype in DTYPES.items():
        for level, adjacent, width in zip(voxels.levels, adjacency_tables(voxels), BASE.widths, strict=True):
            cells = torch.from_numpy(level.cells - level.cells.min(axis=0)).to(bench.device)
            table = torch.from_numpy(adjacent).to(bench.device)
            features = torch.randn(len(table), width, device=bench.device, dtype=dtype)
            with bench.row(f"{name}, {len(table)} voxels, width {width}") as row:
                _time_ours(bench, floors, row, table, features)
                row["spconv_ms"] = bench.milliseconds(_spconv(cells, features, reuse=True))
                row["spconv_indexing_ms"] = bench.milliseconds(_spconv(cells, features, reuse=False))
                row["speedup"] = row["spconv_ms"] / row["ms"]
                row |= {"speedup_indexing": row["spconv_indexing_ms"] / row["indexing_ms"], "target": 2}


def _time_ours(bench: Bench, floors: Floors, row: dict[str, Any], table: Tensor, features: Tensor) -> None:
    """`indexing` includes what we derive from the cached table, which a level's convolutions share."""
    width, dtype = features.shape[1], features.dtype
    inputs = [features, torch.randn(27, width, width, device=bench.device)]

    def afresh(features: Tensor, weight: Tensor) -> Tensor:
        return submanifold_conv(features, weight, NeighbourTable(table), backend=bench.ours)

    shared = partial(submanifold_conv, neighbours=NeighbourTable(table), backend=bench.ours)
    row["ms"] = bench.milliseconds(work := both_passes(shared, inputs, dtype))
    row["indexing_ms"] = bench.milliseconds(both_passes(afresh, inputs, dtype))
    # Each of the three products touches two sets of rows, the weights and an index a pair.
    pairs = int((table >= 0).sum())
    traffic = 2 * features.nbytes + 27 * width**2 * dtype.itemsize + 4 * pairs
    row |= floors.distance(work, 3 * traffic, 3 * 2 * pairs * width**2, dtype)


def _spconv(cells: Tensor, features: Tensor, *, reuse: bool) -> Work:
    """float16 stands in for bfloat16, which spconv lacks."""
    import spconv.pytorch as spconv
    from spconv.cppconstants import CPU_ONLY_BUILD

    if CPU_ONLY_BUILD and features.is_cuda:
        raise ImportError("this spconv is the CPU build")
    if not features.is_cuda:
        spconv.ops.get_current_stream = lambda: 0  # its CPU backward pass asks for one
    dtype = torch.float16 if features.is_cuda and features.dtype == torch.bfloat16 else torch.float32
    width, indices, extent = features.shape[1], functional.pad(cells.int(), (1, 0)), cells.amax(0) + 1
    layer = spconv.SubMConv3d(width, width, 3, bias=False, indice_key="level").to(features.device)
    sparse = partial(spconv.SparseConvTensor, indices=indices, spatial_shape=extent.tolist(), batch_size=1)
    built = layer(sparse(features.float())).indice_dict if reuse else {}
    leaf, d_output = features.to(dtype).detach().requires_grad_(), torch.randn_like(features, dtype=dtype)

    def work() -> object:
        with torch.autocast(leaf.device.type, dtype, enabled=dtype != torch.float32):
            output = layer(sparse(leaf, indice_dict=dict(built))).features
        return torch.autograd.grad(output, [leaf, layer.weight], d_output)

    return work
