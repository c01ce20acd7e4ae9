import json

from feast.cli.main import main
from feast.evaluation.evaluate import evaluate
from feast.training.trainer import train
from tests.tiny import build


def trained(folder, steps=None, **dataset):
    plan = build(
        {
            "preset": "folder-feast-points",
            "dataset": {"root": folder / "raw", **dataset},
            "auto": {"derive": "nothing"},  # it then reads positions, so wide clouds must go in pieces
            "cache": {"root": folder / "cache"},
            "results": {"root": folder / "results"},
            "voxelize": {"size": 0.8, "levels": 3},
            "model": {"size": "small", "orders": ["z"], "scanned_levels": 1},
            "train": {"epochs": 20, "lr": 0.01, "validate_every": 20, "max_steps": steps},
            "ops": {"device": "cpu"},
        }
    )
    train(plan, plan.run_folder, threads=1)
    (plan.run_folder / "metrics.json").write_text(json.dumps(evaluate(plan, plan.run_folder, threads=1)))
    return plan.run_folder


def predict(*arguments):
    main(["predict", *map(str, arguments)])
