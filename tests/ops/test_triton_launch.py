from contextlib import contextmanager
from itertools import count
from unittest import mock

import pytest
import torch

from feast.ops import self_check
from feast.ops.scan import selective_scan
from feast.ops.sparse_conv import submanifold_conv
from tests.ops.comparison import assert_agree
from tests.ops.mambapy_oracle import offsets_of, scan_inputs
from tests.ops.scan_cases import CPU, check_clouds
from tests.ops.test_sparse_conv_gpu import interprets_loops, sheet_table


@pytest.mark.triton(interpret=False)
def test_every_kernel_is_launched_on_the_device_of_its_tensors(monkeypatch):
    from triton.runtime import JITFunction

    current, launched = [], set()

    @contextmanager
    def device_of(tensor):
        current.append(tensor)
        yield
        current.pop()

    def run(kernel, *arguments, **options):
        assert current and any(current[-1] is argument for argument in arguments), kernel
        launched.add(kernel.__name__)

    def both_passes(name, case, backend, *_):
        operator, inputs = case
        operator(backend, [tensor.requires_grad_() for tensor in inputs]).sum().backward()

    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    monkeypatch.setattr(JITFunction, "run", run)
    monkeypatch.setattr("feast.ops.backend.choose_backend", lambda backend, device: backend)
    monkeypatch.setattr(self_check, "compare", both_passes)
    self_check.check_backend("triton", torch.device("cpu"))
    selective_scan(*scan_inputs(9, 4, 2), offsets_of([9]), backend="triton")
    convolution = {f"{name}_kernel" for name in ("survey", "tiles", "pairs", "convolve", "weight_gradient")}
    assert launched > convolution | {"spread_kernel", "activate", "scatter_backward", "carry"}


@pytest.mark.triton
@interprets_loops
def test_tuning_tries_each_choice_once_and_leaves_the_sums_right():
    from triton.runtime import Autotuner

    trials = count()

    def ever_faster(call, quantiles):
        call()
        return [-next(trials)]

    with (
        mock.patch("feast.ops.on_triton.launch.ROWS_WORTH_TUNING", 0),
        mock.patch.object(Autotuner, "do_bench", staticmethod(ever_faster)),
    ):
        for lengths in [3, 2], [2]:
            check_clouds("triton", CPU, torch.float32, lengths, width=10)
        table = sheet_table(9)
        assert_agree(
            lambda *inputs: submanifold_conv(*inputs, table, backend="triton"),
            lambda *inputs: submanifold_conv(*inputs, table, backend="reference"),
            [torch.randn(9, 4), torch.randn(27, 4, 4)],
        )
    assert next(trials) == 4 * 3 + 2 * 4  # the scan's sweeps and the convolution's kernels, by their choices
