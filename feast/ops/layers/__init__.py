"""Plain layers over rows [N, C]. A Numba kernel takes float32 rows on the CPU, and PyTorch all else."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops.backend import requested_backend
from feast.ops.checks import check_indices
from feast.ops.on_numba import elementwise
from feast.ops.on_numba.linear import WIDEST, Linear
from feast.ops.on_numba.rows import Greatest, Move, gather, scatter
from feast.ops.simd.buffers import empty_rows
from feast.ops.simd.vector import LANES

_CACHED_ROWS = 2**15  # a thread's share of them stays in the CPU's cache from layer to layer


def suits_kernels(rows: Tensor, *others: Tensor) -> bool:
    """Whether the kernels are wanted, and these are a matrix with something in it and its operands."""
    if (
        requested_backend() == "reference"
        or torch.compiler.is_compiling()
        or torch.is_autocast_enabled("cpu")
    ):
        return False
    plain = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (rows, *others))
    return plain and rows.ndim == 2 and rows.numel() > 0


def suits_labelling_kernels(rows: Tensor, *others: Tensor) -> bool:
    """Those of `elementwise` have no gradient, and need rows of at least one vector."""
    return not torch.is_grad_enabled() and suits_kernels(rows, *others) and rows.shape[1] >= LANES


def row_by_row(layers: Callable[..., Tensor], rows: Tensor, *others: Tensor) -> Tensor:
    """layers(rows, *others), for layers that treat each row alone. In labelling they take a few at a time."""
    if torch.is_grad_enabled() or not suits_kernels(rows) or len(rows) <= _CACHED_ROWS:
        return layers(rows, *others)
    parts = zip(*(tensor.split(_CACHED_ROWS) for tensor in (rows, *others)), strict=True)
    out = None
    for start, part in zip(range(0, len(rows), _CACHED_ROWS), parts, strict=True):
        found = layers(*part)
        out = empty_rows(len(rows), found.shape[1]) if out is None else out
        out[start : start + len(found)] = found
    assert out is not None
    return out


def linear(rows: Tensor, weight: Tensor, added: Tensor | None = None) -> Tensor:
    """rows [N, Cin] @ weight.T + added, which is a bias [Cout] or rows [N, Cout]."""
    if not (suits_kernels(rows, weight) and rows.shape[1] == weight.shape[1]):
        return functional.linear(rows, weight, added)
    if max(weight.shape) <= WIDEST:
        return Linear.apply(rows, weight, added)
    if torch.is_grad_enabled() or (added is not None and added.ndim == 2):
        return functional.linear(rows, weight, added)
    # As a convolution, which oneDNN computes twice as fast on AMD's CPUs as MKL does the product. The
    # dilation changes nothing about one tap, but without it PyTorch would hand this to MKL too.
    image = rows[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[..., None, None], added, dilation=2)[0, :, :, 0].T


def rms_norm(rows: Tensor, weight: Tensor, eps: float) -> Tensor:
    if suits_labelling_kernels(rows, weight) and weight.shape == rows.shape[1:] and len(weight) % LANES == 0:
        return elementwise.rms_norm(rows, weight, eps)
    return functional.rms_norm(rows, weight.shape, weight, eps)


def gated(rows: Tensor, gate: Tensor) -> Tensor:
    if suits_labelling_kernels(rows, gate) and rows.shape == gate.shape and rows.shape[1] % LANES == 0:
        return elementwise.gated(rows, gate)
    return rows * functional.silu(gate)


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index] as [*index.shape, C], with zeros where the index is -1."""
    if suits_kernels(rows) and index.dtype == torch.int64:
        check_indices("index", index, torch.int64, range(-1, len(rows)))
        gathered = Move.apply(rows, index.flatten(), index.numel(), gather, scatter)
    else:
        gathered = functional.pad(rows, (0, 0, 1, 0)).index_select(0, index.flatten() + 1)
    return gathered.unflatten(0, index.shape)


def mean_rows(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """[count, C] means of the rows in each group; zeros for a group without any."""
    if suits_kernels(rows) and groups.dtype == torch.int64 and groups.shape == rows.shape[:1]:
        check_indices("groups", groups, torch.int64, range(count))
        sums = Move.apply(rows, groups, count, scatter, gather)
    else:  # summed in float32 whatever the rows are
        sums = rows.new_zeros(count, rows.shape[1], dtype=torch.float32).index_add_(0, groups, rows.float())
    # Counted by index_add, since bincount waits for a GPU.
    sizes = sums.new_zeros(count).index_add_(0, groups, sums.new_ones(len(groups)))
    return (sums / sizes.clamp_min(1).unsqueeze(1)).to(rows.dtype)


def max_rows(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """[count, C] greatest values in each group, of rows that are not negative."""
    if suits_kernels(rows) and groups.dtype == torch.int64 and groups.shape == rows.shape[:1]:
        check_indices("groups", groups, torch.int64, range(count))
        return Greatest.apply(rows, groups, count)
    zeros = rows.new_zeros(count, rows.shape[1])
    return zeros.scatter_reduce(0, groups[:, None].expand_as(rows), rows, "amax")
