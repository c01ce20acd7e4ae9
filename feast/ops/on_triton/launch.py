"""The one way to start a Triton kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import triton

ROWS_WORTH_TUNING = 2**14  # fewer do not fill a card, so their times say nothing about larger inputs


@dataclass(frozen=True)
class Tuning:
    """Settings of a kernel, of which Triton takes the fastest on this card and keeps it in its cache."""

    choices: tuple[tuple[tuple[str, int], ...], ...]  # the first serves small inputs
    by: tuple[str, ...]  # the arguments whose every value is timed anew
    summed: tuple[str, ...] = ()  # the arrays that the kernel adds to, which a trial must leave as they were


def launch(
    kernel: Any,
    grid: tuple[int, ...] | Callable[[dict[str, Any]], tuple[int, ...]],
    *arguments: Any,
    **settings: Any,
) -> None:
    """On the device of the first argument. Triton by itself takes the thread's current device."""
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, enable_fp_fusion=True, **settings)  # off by default from Triton 3.10


def launch_tuned(kernel: Any, tuning: Tuning, rows: int, grid: Any, *arguments: Any, **settings: Any) -> None:
    if rows < ROWS_WORTH_TUNING:
        launch(kernel, grid, *arguments, **settings, **dict(tuning.choices[0]))
    else:
        launch(_tuned(kernel, tuning), grid, *arguments, **settings)


@cache
def _tuned(kernel: Any, tuning: Tuning) -> Any:
    configs = []
    for choice in map(dict, tuning.choices):
        options = {name: choice.pop(name) for name in ("num_warps", "num_stages") if name in choice}
        configs.append(triton.Config(choice, **options))
    tuner = triton.autotune(configs, list(tuning.by), restore_value=list(tuning.summed), cache_results=True)
    return tuner(kernel)
