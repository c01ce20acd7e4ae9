"""The one way to start a Triton kernel."""

from typing import Any

import torch


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    """On the device of the first argument. Triton by itself takes the thread's current device."""
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, enable_fp_fusion=True, **settings)  # off by default from Triton 3.10
