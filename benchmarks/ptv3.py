"""Point Transformer V3, from a checkout of Pointcept/PointTransformerV3, made to label a scan on a CPU."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from preprocess.arrays import Float32

_PATCH, _OUT_WIDTH, _CLASSES = 128, 64, 19


def load_ptv3(folder: Path, voxel_size: float) -> tuple[nn.Module, Callable[[Float32], Tensor]]:
    """Its published outdoor model, and the function from points [N, 4] to their logits."""
    import spconv.pytorch as spconv

    if not find_spec("torch_scatter"):
        stand_in = sys.modules["torch_scatter"] = ModuleType("torch_scatter")
        vars(stand_in)["segment_csr"] = lambda rows, offsets, reduce: torch.segment_reduce(
            rows, reduce, offsets=offsets
        )
    package = sys.modules["ptv3"] = ModuleType("ptv3")
    package.__path__ = [str(folder)]
    backbone = import_module("ptv3.model").PointTransformerV3(
        in_channels=4, enc_patch_size=[_PATCH] * 5, dec_patch_size=[_PATCH] * 4, enable_flash=False
    )
    head = nn.Linear(_OUT_WIDTH, _CLASSES)
    model = nn.ModuleList([backbone, head]).eval()
    for module in model.modules():
        if isinstance(module, spconv.SubMConv3d):
            module.train()  # the same sums: otherwise it fuses the bias, which only its GPU build can

    def logits(points: Float32) -> Tensor:
        cells = np.floor(points[:, :3] / voxel_size).astype(np.int64)
        cells -= cells.min(axis=0)
        keys = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
        _, kept, to_voxel = np.unique(keys, return_index=True, return_inverse=True)
        given = {
            "feat": points[kept],
            "coord": points[kept, :3],
            "grid_coord": cells[kept],
            "offset": [len(kept)],
        }
        return head(backbone({name: torch.as_tensor(value) for name, value in given.items()}).feat)[to_voxel]

    return model, logits
