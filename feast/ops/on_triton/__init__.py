"""Our GPU back end. `library.py` says what an operator's functions take and give."""
# ruff: noqa: F401

from feast.ops.on_triton.groups import group_spread, group_spread_backward
from feast.ops.on_triton.ordered_scan import (
    bidirectional_scan,
    bidirectional_scan_backward,
    bidirectional_scan_states,
)
from feast.ops.on_triton.scan import selective_scan, selective_scan_backward, selective_scan_states
from feast.ops.on_triton.sparse_conv import submanifold_conv, submanifold_conv_backward
