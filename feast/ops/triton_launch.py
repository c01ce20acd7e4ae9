"""The one way to start a Triton kernel."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *rest: Any, **settings: Any) -> None:
    """On the device of the first argument. Triton by itself takes the thread's current device."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *rest, **settings)
