"""Triton reads TRITON_INTERPRET when it is imported, so one process cannot both interpret and compile.

A test marked `triton` runs in a second process that interprets; its arguments must pickle. One marked
`triton(interpret=False)` stays in this one, where the `compiled` fixture builds kernels without a GPU.
A test marked `gpu` skips without one.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from unittest import mock

import pytest
import torch

from tests.ops.comparison import threads


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """spconv's CPU convolution is wrong on more than one thread."""
    torch.manual_seed(0)
    with threads(1):
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("triton"):
        pytest.importorskip("triton")


@cache
def interpreter(config):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    config.add_cleanup(pool.shutdown)
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        pool.submit(torch.set_num_threads, 1).result()
    return pool


def run_seeded(test, arguments):
    torch.manual_seed(0)
    try:
        test(**arguments)
    except (Exception, pytest.fail.Exception) as error:  # not every exception pickles
        raise AssertionError(f"{type(error).__name__}: {error}") from error


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    marker = pyfuncitem.get_closest_marker("triton")
    if marker is None or not marker.kwargs.get("interpret", True):
        return None
    test, code = pyfuncitem.obj, pyfuncitem.obj.__code__
    arguments = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}
    interpreter(pyfuncitem.config).submit(run_seeded, test, arguments).result()
    return True


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def compiled(request):
    from benchmarks.gpu_instructions import compiling_for

    with compiling_for(request.param) as kernels:
        yield kernels
