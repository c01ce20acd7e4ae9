"""Comparing two implementations of an operator by output and by every gradient."""

from contextlib import contextmanager

import torch

from feast.ops.backend import requested_backend, set_backend, set_threads

BACKENDS = ["reference", "numba"]


def output_and_gradients(operator, inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    output = operator(*inputs)
    d_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    return output.detach(), *torch.autograd.grad(output, inputs, d_output)


def assert_agree(operator, oracle, inputs, oracle_dtype=torch.float64):
    """Agreement to 1e-4 of each tensor's largest value."""
    actual = output_and_gradients(operator, inputs)
    expected = output_and_gradients(oracle, [tensor.to(oracle_dtype) for tensor in inputs])
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        scale = float(wanted.abs().max()) if wanted.numel() else 0.0
        torch.testing.assert_close({index: got}, {index: wanted.float()}, rtol=0, atol=1e-4 * scale + 1e-9)


def assert_ignores_thread_count(operator, inputs):
    results = []
    for count in 1, 2, 3:
        with threads(count):
            results.append(output_and_gradients(operator, inputs))
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)


def saved_bytes(operator, inputs):
    """The size of what the operator keeps for backward, beyond its inputs."""
    storages = {}

    def record(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        operator(*(tensor.detach().requires_grad_() for tensor in inputs))
    given = {tensor.untyped_storage().data_ptr() for tensor in inputs}
    return sum(size for address, size in storages.items() if address not in given)


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    set_threads(count)
    try:
        yield
    finally:
        set_threads(before)


@contextmanager
def using(backend):
    before = requested_backend()
    set_backend(backend)
    try:
        yield
    finally:
        set_backend(before)
