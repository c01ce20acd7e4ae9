"""Submanifold 3x3x3 convolution on a cached table of neighbours."""

import torch
from torch import Tensor

from feast.ops import library
from feast.ops.backend import Requested, backend_for
from feast.ops.neighbours import NeighbourTable


def submanifold_conv(
    features: Tensor, weight: Tensor, neighbours: NeighbourTable | Tensor, *, backend: Requested | None = None
) -> Tensor:
    """out[i] = sum over k of features[table[i, k]] @ weight[k]: [N, Cin] and [27, Cin, Cout] to [N, Cout].

    A plain table, int32 [N, 27], is checked and prepared anew in each call.
    """
    if isinstance(neighbours, Tensor):
        neighbours = NeighbourTable(neighbours)
    neighbours.register()
    backend, device = backend_for(backend, features), features.device.type
    if backend == "triton":  # in autocast's type, to which the weight's gradient is never rounded
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else features.dtype
        features = features.to(torch.float32 if dtype.itemsize > 2 else dtype)
    out = library.submanifold_conv(features, weight, neighbours.table, backend=backend)
    if not torch.compiler.is_compiling() and out.grad_fn:
        # The batch may be gone before backward needs what was derived. (PyTorch mistypes `metadata`.)
        out.grad_fn.metadata["neighbours"] = neighbours  # type: ignore[index]
    return out
