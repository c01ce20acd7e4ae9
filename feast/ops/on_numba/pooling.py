"""PointMLP's pooling of neighbourhoods on the CPU. Of the pairs, it stores only the linear layers' outputs.

x = ReLU(BN(rows[groups] + shifts)); the result is the maximum of x + BN(linear(ReLU(BN(linear(x))))).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from feast.ops.checks import check_indices, check_shapes
from feast.ops.on_numba import pooling_kernels as kernels
from feast.ops.on_numba.pooling_kernels import BIAS, MEAN, OFFSET, SCALE, SLOPE, Pairs, Work
from feast.ops.simd.buffers import as_array, empty_rows, zeros
from feast.ops.simd.parallel import run_tasks
from preprocess.arrays import Float32, Float64

_AXES = {"rows": "N C", "groups": "n k", "shifts": "n C", "weights": "2 C C", "affine": "3 2 C"}
_PAIRS_AT_ONCE = 96
_TASK_GROUPS = 1024  # whatever the thread count, so that sums ignore it


def pooled(
    rows: Tensor, groups: Tensor, shifts: Tensor, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d]
) -> Tensor:
    """[n, C], for C in whole vectors. Gradients are those of norms in training mode."""
    affine = torch.stack([torch.stack([norm.weight, norm.bias]) for norm in norms])
    tensors = rows, groups, shifts, torch.stack(list(weights)), affine
    check_shapes(dict(zip(_AXES, tensors, strict=True)), _AXES)
    check_indices("groups", groups, torch.int64, range(len(rows)))
    return _Pooled.apply(*tensors, norms)


class _Pooled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        groups: Tensor,
        shifts: Tensor,
        weights: Tensor,
        affine: Tensor,
        norms: Sequence[nn.BatchNorm1d],
    ) -> Tensor:
        count, width = groups.numel(), rows.shape[1]
        hidden = empty_rows(count, width), empty_rows(count, width)
        out, winners = shifts.new_empty(shifts.shape), shifts.new_empty(shifts.shape)
        pairs, matrices = (
            Pairs(*map(as_array, (rows, groups, shifts, *hidden, winners))),
            as_array(weights.mT),
        )
        terms, inverse_deviations = zeros(3, 5, width), np.empty((3, width))
        passes = (
            [kernels.measure],
            [kernels.first_layer, terms[0], matrices[0]],
            [kernels.second_layer, terms[1], matrices[1]],
        )
        for place, (norm, (kernel, *shared)) in enumerate(zip(norms, passes, strict=True)):
            mean, variance = _statistics(norm, _sweep(kernel, pairs, shared)[0], count)
            inverse_deviations[place] = (variance + norm.eps) ** -0.5
            gain, bias = as_array(affine[place])
            terms[place, [MEAN, SCALE, BIAS]] = mean, gain * inverse_deviations[place], bias
        _sweep(kernels.maximum, pairs, [terms], [out.numpy()])
        ctx.save_for_backward(
            rows,
            groups,
            shifts,
            *hidden,
            winners,
            weights,
            *map(torch.from_numpy, (terms, inverse_deviations)),
        )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        *arrays, weights, terms, inverse_deviations = map(as_array, ctx.saved_tensors)
        pairs, gradient = Pairs(*arrays), as_array(d_out)
        d_pairs, d_rows = empty_rows(*pairs.first.shape).numpy(), zeros(*pairs.rows.shape)
        d_shifts, d_weights, d_affine = (
            np.empty_like(gradient),
            zeros(*weights.shape),
            zeros(3, 2, d_out.shape[1]),
        )

        def note(place: int, sums: Float64) -> None:
            """`sums` are of a norm's gradient, and of that times its centred input."""
            d_affine[place] = sums[1] * inverse_deviations[place], sums[0]
            terms[place, OFFSET] = sums[0] / len(d_pairs)
            terms[place, SLOPE] = sums[1] / len(d_pairs) * inverse_deviations[place] ** 2

        # Only the winners have a gradient so far.
        second = torch.from_numpy(pairs.second).unflatten(0, pairs.groups.shape)
        won = second.gather(1, torch.from_numpy(pairs.winners).long()[:, None])[:, 0]
        won.sub_(torch.from_numpy(terms[2, MEAN])).mul_(d_out)
        note(2, torch.stack([d_out.sum(dim=0), won.sum(dim=0)]).numpy())
        for place, kernel in (1, kernels.second_layer_backward), (0, kernels.first_layer_backward):
            sums, d_weights[place] = _sweep(kernel, pairs, [terms, weights[place]], [gradient, d_pairs])
            note(place, sums)
        # It scatters, so it runs on one thread.
        kernels.gather_backward(pairs, _work(pairs), terms[0], d_pairs, d_rows, d_shifts)
        return torch.from_numpy(d_rows), None, *map(torch.from_numpy, (d_shifts, d_weights, d_affine)), None


def _statistics(norm: nn.BatchNorm1d, sums: Float64, count: int) -> tuple[Float64, Float64]:
    """The mean and variance to divide by. In training, the norm's running ones follow them."""
    assert norm.running_mean is not None and norm.running_var is not None
    if not norm.training:
        return as_array(norm.running_mean), as_array(norm.running_var)
    assert norm.momentum is not None and norm.num_batches_tracked is not None
    mean = sums[0] / count
    variance = np.maximum(sums[1] / count - mean**2, 0)
    norm.running_mean.lerp_(torch.from_numpy(mean).float(), norm.momentum)
    norm.running_var.lerp_(torch.from_numpy(variance * count / (count - 1)).float(), norm.momentum)
    norm.num_batches_tracked += 1
    return mean, variance


def _work(pairs: Pairs) -> Work:
    k, width = pairs.groups.shape[1], pairs.rows.shape[1]
    step = max(_PAIRS_AT_ONCE // k, 1)
    counting = np.arange(max(step * k, width), dtype=np.int32)
    return Work(step, zeros(3, step * k, width), counting, zeros(2, width), zeros(width, width))


def _sweep(
    kernel: Callable[..., None], pairs: Pairs, shared: Sequence[Float32], cut: Sequence[Float32] = ()
) -> tuple[Float64, Float32]:
    """One pass, in tasks that each get their part of the pairs and of `cut`. Returns what they added up."""
    count, tasks, works = len(pairs.groups), [], []
    for start in range(0, count, _TASK_GROUPS):
        works.append(_work(pairs))
        own = [_part(array, start, count) for array in pairs[1:]]
        tasks.append(
            (Pairs(pairs.rows, *own), works[-1], *shared, *(_part(one, start, count) for one in cut))
        )
    run_tasks(kernel, tasks)
    return np.sum([one.sums for one in works], 0, np.float64), np.sum([one.d_matrix for one in works], 0)


def _part(array: Any, start: int, count: int) -> Any:
    """A task's rows of an array that has equally many for each of `count` neighbourhoods."""
    each = len(array) // count
    return array[start * each : (start + _TASK_GROUPS) * each]
