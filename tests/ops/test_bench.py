"""`feast-mamba bench`."""

import json

import pytest

from feast.cli.main import main
from feast.ops import on_numba, timing
from tests.ops.comparison import threads


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.setattr(timing, "LEVELS", [(2000, 16)])
    monkeypatch.chdir(tmp_path)
    with threads(1):
        yield


def test_every_operator_is_checked_and_two_are_timed(capsys):
    main(["bench", "--device", "cpu", "--json"])
    found = json.loads(capsys.readouterr().out)
    kernels = {name for name in vars(on_numba) if f"{name}_backward" in vars(on_numba)}
    assert {one["kernel"].split()[0] for one in found["checks"] if not one["fault"]} == kernels
    assert [one["operator"] for one in found["times"] if one["ms"] > 0] == [
        "scan",
        "convolution",
    ]


def test_a_wrong_kernel_fails_the_command(capsys, monkeypatch):
    sound = on_numba.submanifold_conv
    monkeypatch.setattr(on_numba, "submanifold_conv", lambda *inputs: 1.1 * sound(*inputs))
    with pytest.raises(SystemExit, match="1 of the checks failed"):
        main(["bench", "--device", "cpu"])
    assert "the output of submanifold_conv" in capsys.readouterr().out
