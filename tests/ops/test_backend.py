import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader

from feast.ops.backend import choose_backend
from feast.ops.parallel import run_tasks
from feast.ops.scan import selective_scan
from preprocess.errors import InputError
from tests.ops.comparison import threads
from tests.ops.mambapy_oracle import offsets_of, scan_inputs


@pytest.mark.parametrize(
    ("requested", "device", "chosen"),
    [("auto", "cpu", "numba"), ("auto", "cuda", "reference"), ("reference", "cpu", "reference")],
)
def test_choice(requested, device, chosen):
    assert choose_backend(requested, torch.device(device)) == chosen


@pytest.mark.parametrize(("requested", "device"), [("numba", "cuda"), ("fastest", "cpu")])
def test_impossible_choice(requested, device):
    with pytest.raises(InputError, match=r"ops\.backend"):
        choose_backend(requested, torch.device(device))


def test_thread_counts_survive_the_start_of_the_pool():
    script = (
        "import numba, torch; from feast.ops.backend import set_threads; set_threads(1);"
        "assert torch.get_num_threads() == numba.get_num_threads() == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failing_task_raises_in_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        run_tasks(divmod, [(1, 1), (1, 1), (1, 0), (1, 1)])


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
