"""Sweeps, names and keys, through Snakemake."""

import json

from feast.cli.init import init_folder
from tests.tiny import settings
from tests.workflow.commands import configure, jobs, snakemake


def test_named_runs_of_a_sweep_share_a_training_where_only_the_scoring_differs(folder):
    init_folder(folder)
    written = settings(
        folder, model={"camera": False, "range_image": False}, train={"epochs": 2, "keep": "last"}
    )
    written |= {"name": "tiles", "sweep": {"evaluate.max_points": [500, 5000]}}
    configure(folder, written)
    assert snakemake(folder, "--cores", "1").count("taking the checkpoints of") == 1
    small, large = (folder / f"results/tiles-max_points={count}" for count in (500, 5000))
    assert small.resolve() != large.resolve() == (folder / "results/latest").resolve()
    weights = [(run / "checkpoints/last.safetensors").read_bytes() for run in (small, large)]
    scores = [json.loads((run / "metrics.json").read_text())["confusion"] for run in (small, large)]
    assert weights[0] == weights[1] and scores[0] != scores[1]
    assert "tiles-max_points=500<" in (folder / "results/index.html").read_text()
    assert "Held-out IoU of each class" in (small / "report.html").read_text()

    configure(folder, written | {"name": "renamed", "train": written["train"] | {"validate_every": 2}})
    assert not jobs(snakemake(folder))
    assert (folder / "results/renamed-max_points=500").resolve() == small.resolve()
