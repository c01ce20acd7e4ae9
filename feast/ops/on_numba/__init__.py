"""The CPU back end. `library.py` says what an operator's functions take and give."""
# ruff: noqa: F401

from feast.ops.on_numba.groups import (
    group_max,
    group_max_backward,
    group_max_states,
    group_spread,
    group_spread_backward,
)
from feast.ops.on_numba.ordered_scan import (
    bidirectional_scan,
    bidirectional_scan_backward,
    bidirectional_scan_states,
)
from feast.ops.on_numba.scan import selective_scan, selective_scan_backward, selective_scan_states
from feast.ops.on_numba.sparse_conv import submanifold_conv, submanifold_conv_backward
