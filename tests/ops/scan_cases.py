"""Checks of a GPU back end's scans, which run alike on a GPU, in Triton's interpreter and on a stand-in."""

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from feast.ops.cases import scan_case
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from feast.ops.self_check import TOLERANCES, compare
from tests.ops.mambapy_oracle import direction_weights, offsets_of

CPU = torch.device("cpu")
DTYPES = list(TOLERANCES)


def assert_matches_reference(case, backend, dtype=torch.float32):
    exact = dtype == torch.float32 and case[1][0].device == CPU  # no TF32
    compare("the scan", case, backend, dtype, 1e-4 if exact else TOLERANCES[dtype])


def check_clouds(backend, device, dtype, lengths, width=24, states=16, rank=3):
    assert_matches_reference(scan_case(lengths, width, states, rank, device), backend, dtype)


def check_inside_a_checkpoint(backend, device, dtype):
    scan, inputs = scan_case([5, 3], 8, 8, 1, device)

    def checkpointed(backend, inputs):
        y = checkpoint(scan, backend, inputs, use_reentrant=False)
        assert y.dtype == inputs[0].dtype
        return y

    assert_matches_reference((checkpointed, inputs), backend, dtype)


def check_after_filler(backend, device, dtype, filler, length, width):
    """A cloud that follows `filler` tokens of another, whose outputs are dropped, against itself alone."""
    rows, spare = length // 2 + 1, 256
    own = torch.randint(rows, (length,), device=device)
    weights = [*direction_weights(width, 8, 2), *direction_weights(width, 8, 2)]

    def scan(name, inputs):
        before = 0 if name == "reference" else filler
        sequence = torch.cat([rows + torch.arange(before, device=device) % spare, own])
        x = functional.pad(inputs[0], (0, 0, 0, spare), value=1)
        directions = ScanWeights(*inputs[1:8]), ScanWeights(*inputs[8:])
        return bidirectional_scan(x, sequence, offsets_of([before, length]), *directions, backend=name)[:rows]

    inputs = [tensor.to(device) for tensor in (torch.randn(rows, width), *weights)]
    assert_matches_reference((scan, inputs), backend, dtype)
