"""`torch.compile` for the training pass, used only if a trial on a real batch finds it right and faster."""

import logging
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_settings

from feast.data.batch import Batch, Clouds
from feast.models.base import Prediction
from feast.nn.recomputation import statistics_held

Pass = Callable[[Clouds], Any]

_log = logging.getLogger(__name__)
_TIMED_PASSES = 3
# Of 1 at most. Rounding alone lowers it, since it changes an order by feature.
_LEAST_AGREEMENT = 0.9


class CompiledPass:
    """Called as the network is. The first batch decides."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._chosen: Pass | None = None
        _log.info("torch.compile will be tried once the batch norms have warmed up, if the run lasts so long")

    def __call__(self, batch: Clouds) -> Any:
        # While these live, a level's convolutions share their plan, also in the backward pass.
        self._tables = [level.neighbours for level in batch.levels] if isinstance(batch, Batch) else []
        if self._chosen is None:
            # With PyTorch's own random numbers, both sides of the trial drop the same rows.
            compiled = for_any_size(self._network, options={"fallback_random": True})
            self._chosen = better_pass(self._network, compiled, batch)
        return self._chosen(batch)


def for_any_size(network: nn.Module, **options: Any) -> Pass:
    compiled = torch.compile(network, dynamic=True, **options)

    def forward(batch: Clouds) -> Any:
        # By default, sizes that happen to be equal in the first batch would have to stay so.
        with shape_settings.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            return compiled(batch)

    return forward


def better_pass(network: nn.Module, compiled: Pass, batch: Clouds) -> Pass:
    """The trial leaves the network's gradients and running statistics as they were."""
    with statistics_held(network):
        expected, plain_seconds = _trial(network, network, batch)
        try:
            found, seconds = _trial(network, compiled, batch)
        except Exception as error:  # a compiler can raise anything
            _log.warning("torch.compile is not used: it failed (%s: %s)", type(error).__name__, error)
            return network
    if not all(map(_agree, expected, found)):
        _log.warning("torch.compile is not used: it changes the logits or the gradients")
        return network
    used = "used" if seconds < plain_seconds else "not used"
    _log.info("torch.compile is %s: a pass takes %.3f s, and %.3f s without", used, seconds, plain_seconds)
    return compiled if seconds < plain_seconds else network


def _trial(network: nn.Module, forward: Pass, batch: Clouds) -> tuple[list[Tensor], float]:
    """The logits and all gradients, and the least time that they took."""
    parameters, seconds = [one for one in network.parameters() if one.requires_grad], []
    for _ in range(1 + _TIMED_PASSES):
        with torch.random.fork_rng([batch.xyz.device] if batch.xyz.is_cuda else []):
            start = time.perf_counter()
            logits = Prediction.of(forward(batch)).logits.float()
            gradients = torch.autograd.grad(logits.square().mean(), parameters, materialize_grads=True)
            results = [logits.detach().flatten(), torch.cat([one.flatten() for one in gradients])]
            results[1][0].item()  # waits for the device
            seconds.append(time.perf_counter() - start)
    return results, min(seconds)


def _agree(expected: Tensor, found: Tensor) -> bool:
    """In direction and in length."""
    return bool(2 * (expected * found).sum() >= _LEAST_AGREEMENT * (expected.square() + found.square()).sum())
