"""Against the real libraries, offline."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.tiny import settings

TWICE = "import feast\nfor _ in range(2): feast.train(feast.build_cache(), 'run', threads=1)"


def tracked(folder, service):
    """The second call finds the run finished, as a retry of its job would."""
    written = settings(folder, model={"camera": False, "range_image": False}, train={"epochs": 2})
    written |= {"name": "mine", "tracking": {"service": service, "project": "streets"}}
    (folder / "config.yaml").write_text(yaml.safe_dump(written))
    subprocess.run([sys.executable, "-c", TWICE], cwd=folder, check=True)
    return json.loads((folder / "run/training.json").read_text())["epochs"]


def test_mlflow_gets_one_run_with_its_settings_and_curves(folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
    monkeypatch.chdir(folder)
    epochs = tracked(folder, "mlflow")
    from mlflow import MlflowClient

    client = MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("streets").experiment_id])
    assert (run.info.run_name, run.info.status, run.data.params["train.epochs"]) == ("mine", "FINISHED", "2")
    road = client.get_metric_history(run.info.run_id, "val_iou/road")
    assert [one.step for one in road] == [5, 10]
    assert [one.value for one in road] == pytest.approx([epoch["per_class"]["road"] for epoch in epochs])


def test_wandb_gets_one_run_with_its_settings_and_curves(folder, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": str(folder)}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    epochs = tracked(folder, "wandb")
    logs = sorted(folder.glob("run/wandb/offline-run-*/run-*.wandb"))
    assert len({log.name for log in logs}) == 1
    stored = logs[0].read_bytes()
    for expected in ("streets", "mine", "weight_decay", "val_iou/road", repr(epochs[-1]["oa"])):
        assert expected.encode() in stored
