import sys
from types import SimpleNamespace

import pytest
import torch
from mambapy.mamba import MambaBlock
from torch.nn import functional

from feast.ops import on_mamba_ssm
from feast.ops.scan import selective_scan
from tests.ops.mambapy_oracle import offsets_of, scan_inputs
from tests.ops.scan_cases import CPU, DTYPES, check_after_filler, check_clouds, check_inside_a_checkpoint


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Put mambapy in mamba-ssm's place, with the demands of its kernel, and list the shapes it is given."""
    shapes = []

    def selective_scan_fn(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False):
        assert u.dtype == delta.dtype == B.dtype == C.dtype
        assert A.dtype == D.dtype == delta_bias.dtype == torch.float32
        assert delta_softplus and z is None and delta_bias.is_contiguous()
        assert u.numel() <= on_mamba_ssm.MOST_ELEMENTS
        shapes.append(tuple(u.shape))
        step, groups = functional.softplus(delta + delta_bias[:, None]), B.shape[1]
        by_group = (
            *(rows.float().mT.chunk(groups, dim=2) for rows in (u, step)),
            A.chunk(groups),
            *(rows.float().mT.unbind(1) for rows in (B, C)),
            D.chunk(groups),
        )
        outputs = [MambaBlock.selective_scan(None, *group) for group in zip(*by_group, strict=True)]
        return torch.cat(outputs, dim=2).mT.to(u.dtype)

    module = SimpleNamespace(selective_scan_fn=selective_scan_fn)
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", module)
    monkeypatch.setattr("feast.ops.backend.choose_backend", lambda backend, device: backend)
    return shapes


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("lengths", [[], [1], [255], [257], [0, 100, 90, 0, 3, 120]])
def test_matches_the_reference(dtype, lengths):
    check_clouds("extensions", CPU, dtype, lengths)


def test_clouds_of_like_length_share_a_launch(launches):
    check_clouds("extensions", CPU, torch.float32, [30] * 16 + [200] + [27] * 16, width=4)
    assert launches == [(1, 8, 200), (32, 8, 32)]


def test_a_launch_that_would_be_too_large_is_cut(launches, monkeypatch):
    monkeypatch.setattr(on_mamba_ssm, "MOST_ELEMENTS", 1000)
    check_after_filler("extensions", CPU, torch.float32, filler=96, length=90, width=8)
    assert launches == [(1, 10, 96), (1, 6, 96)] * 2


@pytest.mark.parametrize("backend", ["extensions", "reference"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_inside_a_checkpoint(backend, dtype):
    check_inside_a_checkpoint(backend, CPU, dtype)


def test_the_plain_scan_is_refused():
    with pytest.raises(ValueError, match="only bidirectional_scan"):
        selective_scan(*scan_inputs(4, 2, 2), offsets_of([4]), backend="extensions")
