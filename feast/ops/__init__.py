"""Operators on packed clouds. Each must agree with `reference.py` on every back end (the `on_*` modules)."""

from typing import Any

__all__ = [
    "NeighbourTable",
    "ScanWeights",
    "bidirectional_scan",
    "selective_scan",
    "set_backend",
    "submanifold_conv",
]


def __getattr__(name: str) -> Any:
    """The names load on first use, since planning a run imports `cards` and must not load torch."""
    if name not in __all__:
        raise AttributeError(f"module 'feast.ops' has no attribute {name!r}")
    from feast.ops import backend, ordered_scan, scan, sparse_conv

    return (vars(backend) | vars(ordered_scan) | vars(scan) | vars(sparse_conv))[name]
