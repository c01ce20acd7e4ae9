import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import DataLoader

from feast.ops import backend, groups, self_check
from feast.ops.backend import choose_backend
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from feast.ops.scan import selective_scan
from feast.ops.simd.parallel import run_tasks
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from preprocess.errors import InputError
from tests.ops.comparison import threads
from tests.ops.mambapy_oracle import direction_weights, offsets_of, scan_inputs


@pytest.mark.parametrize(
    ("requested", "device", "chosen"),
    [("auto", "cpu", "numba"), ("reference", "cpu", "reference")],
)
def test_choice(requested, device, chosen):
    assert choose_backend(requested, torch.device(device)) == chosen


@pytest.mark.parametrize(
    ("requested", "device"),
    [("numba", "cuda"), ("fastest", "cpu"), ("triton", "cpu"), ("extensions", "cpu"), ("auto", "mps")],
)
def test_impossible_choice(requested, device):
    with pytest.raises(InputError, match=r"ops\.backend"):
        choose_backend(requested, torch.device(device))


@pytest.fixture
def machine(monkeypatch):
    """A GPU machine on which the test says what is missing and what computes wrongly."""
    state = SimpleNamespace(missing=[], wrong=[], checked=[], times={})
    thread = threading.local()

    @contextmanager
    def on_device(device):
        thread.device = device
        yield

    def import_module(name):
        if name.split(".")[0] in state.missing:
            raise OSError("undefined symbol")

    def check_backend(name, device):
        assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        assert thread.device == device
        state.checked.append(name)
        if name in state.wrong:
            raise ArithmeticError("off by 1")

    monkeypatch.setattr(torch.cuda, "device", on_device)
    monkeypatch.setattr(backend, "_faults", {})
    monkeypatch.setattr(backend, "_times", {})
    monkeypatch.setattr(backend.timing, "level_milliseconds", lambda name, _: state.times.pop(name))
    monkeypatch.setattr(backend, "import_module", import_module)
    monkeypatch.setattr(self_check, "check_backend", check_backend)
    return state


@pytest.mark.parametrize(
    ("missing", "wrong", "times", "chosen"),
    [
        ([], [], {"triton": 3, "extensions": 2}, "extensions"),
        ([], [], {"triton": 2, "extensions": 3}, "triton"),
        (["spconv"], [], {}, "triton"),
        (["mamba_ssm"], [], {}, "triton"),
        ([], ["extensions"], {}, "triton"),
        ([], ["triton"], {}, "extensions"),
    ],
)
def test_auto_takes_the_fastest_gpu_back_end_that_works(machine, missing, wrong, times, chosen):
    machine.missing, machine.wrong, machine.times = missing, wrong, dict(times)
    assert [choose_backend("auto", torch.device("cuda")) for _ in range(2)] == [chosen] * 2


@pytest.mark.parametrize(
    ("missing", "wrong", "cause"),
    [
        (["spconv"], ["triton"], r"off by 1.*ops\.backend: reference"),
        (["spconv", "triton"], [], "triton does not import.*undefined symbol"),
    ],
)
def test_auto_never_takes_the_reference(machine, missing, wrong, cause):
    machine.missing, machine.wrong = missing, wrong
    with pytest.raises(InputError, match=cause):
        choose_backend("auto", torch.device("cuda", 1))
    assert choose_backend("reference", torch.device("cuda", 1)) == "reference"


@pytest.mark.parametrize(
    ("lack", "remedy"),
    [
        ("compiler", "neither gcc nor clang.*apt-get install gcc"),
        ("named compiler", "CC is 'no-such-cc'"),
        ("working compiler", "false cannot build a Python module"),
        ("headers", r"has no Python\.h.*python3\.\d+-dev"),
    ],
)
def test_triton_without_its_tools_stops_before_the_self_check(machine, monkeypatch, tmp_path, lack, remedy):
    machine.missing = ["spconv"]
    monkeypatch.delenv("CC", raising=False)
    if lack == "compiler":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif lack == "headers":
        monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    else:
        monkeypatch.setenv("CC", "no-such-cc" if lack == "named compiler" else "false")
    with pytest.raises(InputError, match=f"{remedy}.*--device cpu"):
        choose_backend("auto", torch.device("cuda"))
    assert not machine.checked


def operators():
    """Each public operator, as a function of its back end."""
    rows, members = torch.randn(6, 4), torch.randint(6, (6, 2))
    weights = ScanWeights(*direction_weights(4, 2, 1))
    table = torch.full((6, 27), -1, dtype=torch.int32)
    table[:, 13] = torch.arange(6)
    return [
        ("selective_scan", partial(selective_scan, *scan_inputs(9, 4, 2), offsets_of([9]))),
        (
            "bidirectional_scan",
            partial(bidirectional_scan, rows, torch.arange(6), offsets_of([6]), weights, weights),
        ),
        ("submanifold_conv", partial(submanifold_conv, rows, torch.randn(27, 4, 4), NeighbourTable(table))),
        ("group_spread", partial(groups.group_spread, rows, members, rows)),
        ("group_max", partial(groups.group_max, rows, members)),
        ("group_max", partial(groups.run_max, rows, 2)),
    ]


def test_an_operator_resolves_auto_and_refuses_an_unknown_name(monkeypatch):
    for kernel, operator in operators():
        monkeypatch.setattr(f"feast.ops.on_numba.{kernel}", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            operator(backend="auto")
        with pytest.raises(InputError, match="'fastest'"):
            operator(backend="fastest")


def test_a_missing_extension_names_the_remedy(machine):
    machine.missing = ["mamba_ssm"]
    with pytest.raises(InputError, match=r"mamba_ssm.*docs/gpu\.md"):
        choose_backend("extensions", torch.device("cuda"))


def test_a_back_end_is_checked_once_and_outside_the_callers_modes(machine):
    with torch.inference_mode(), torch.autocast("cpu"):
        for requested in "triton", "triton":
            choose_backend(requested, torch.device("cuda"))
    assert machine.checked == ["triton"]


def test_the_self_check_passes_a_sound_back_end_and_draws_no_global_random_numbers():
    before = torch.get_rng_state()
    self_check.check_backend("reference", torch.device("cpu"))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("spoil", [lambda y: y * 1.02, lambda y: y * torch.nan, lambda y: 2 * y - y.detach()])
def test_the_self_check_notices_a_wrong_output_or_gradient(spoil):
    def operator(name, inputs):
        return spoil(inputs[0].sin()) if name == "triton" else inputs[0].sin()

    with pytest.raises(ArithmeticError, match="of sine"):
        self_check.compare("sine", (operator, [torch.randn(9)]), "triton", torch.float32, 5e-3)


def test_thread_counts_survive_the_start_of_the_pool():
    script = (
        "import numba, torch; from feast.ops.backend import set_threads; set_threads(1);"
        "assert torch.get_num_threads() == numba.get_num_threads() == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failing_task_raises_in_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        run_tasks(divmod, [(1, 1), (1, 1), (1, 0), (1, 1)])


def test_each_variant_of_a_kernel_is_first_called_outside_the_pool(monkeypatch):
    monkeypatch.setattr("feast.ops.simd.parallel._run_on_pool", lambda _, pending: pending.clear())
    dense, outside = torch.zeros(4).numpy(), []
    with threads(2):
        for argument in dense, None, dense[::2], dense:
            run_tasks(outside.append, [(argument,)] * 3)
    assert len(outside) == 3


def scan_sample(inputs):
    return selective_scan(*inputs, offsets_of([100]), backend="numba")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_loader_workers_run_kernels_after_the_parent_has(start_method):
    inputs = scan_inputs(100, 200, 2)
    with threads(2):
        expected = scan_sample(inputs)
        loader = DataLoader(
            [inputs],
            batch_size=None,
            collate_fn=scan_sample,
            num_workers=1,
            multiprocessing_context=start_method,
            timeout=120,
        )
        assert torch.equal(next(iter(loader)), expected)
