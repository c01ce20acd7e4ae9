from contextlib import contextmanager

import pytest
import torch

from feast.ops import self_check
from feast.ops.scan import selective_scan
from tests.ops.mambapy_oracle import offsets_of, scan_inputs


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
