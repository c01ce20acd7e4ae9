"""For use while PyTorch traces. Importing this loads its compiler, which takes a second or two."""

from collections.abc import Callable
from typing import Any

import torch


@torch.compiler.assume_constant_result
def once_a_trace[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call what cannot be traced, such as a self-check, and make its result a constant of the graph."""
    return function(*arguments)
