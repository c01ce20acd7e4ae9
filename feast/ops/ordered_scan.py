"""The core of a bidirectional Mamba mixer, run along given orders of the points."""

import torch
from torch import Tensor

from feast.ops import library
from feast.ops.backend import Requested, backend_for
from feast.ops.reference import ScanWeights


def bidirectional_scan(
    x: Tensor,
    sequence: Tensor,
    offsets: Tensor,
    forward: ScanWeights,
    backward: ScanWeights,
    *,
    backend: Requested | None = None,
) -> Tensor:
    """Scan x[sequence] both ways and sum every output into the row of x [N, E] that it came from.

    `sequence`, int64 [L], may name a row any number of times. `offsets`, int64 [clouds + 1] on the CPU,
    delimits the clouds within it. A direction is: causal convolution, SiLU, x_proj, dt_proj, selective scan.
    """
    for name, ahead, behind in zip(ScanWeights._fields, forward, backward, strict=True):
        if ahead.shape != behind.shape:
            raise ValueError(
                f"{name} has shape {list(ahead.shape)} forward, and {list(behind.shape)} backward"
            )
    both = [torch.stack(pair) for pair in zip(forward, backward, strict=True)]
    return library.bidirectional_scan(x, sequence, offsets, *both, backend=backend_for(backend, x))
