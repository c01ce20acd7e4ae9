import json
import re
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from feast.cli.gc import unused_entries
from feast.cli.init import init_folder
from feast.evaluation.evaluate import evaluate
from feast.pipeline.ablations import plan_studies
from feast.pipeline.plan import make_plan
from feast.pipeline.steps import needed, plan_steps
from feast.report.ablations import tabulate
from feast.training.trainer import train
from preprocess.errors import InputError
from tests.datasets.writers.objects import write_scanobjectnn
from tests.tiny import build_stages, plan_of, settings
from tests.workflow.commands import configure, jobs, snakemake


def rows_of(study):
    return {row["name"]: row for table in study["tables"] for row in table["rows"]}


def test_variants_share_stages_and_equal_ones_run_once(folder):
    init_folder(folder)
    configure(folder, settings(folder, train={"seed": 4}))
    counts = Counter(re.findall(r"^rule (\w+)_job:", snakemake(folder, "ablate", "--dry-run"), re.MULTILINE))
    once = dict.fromkeys(["ingest", "voxelize", "range_images", "correspondences", "neighbors"], 1)
    # 12 variants of 3 seeds; the spatial orders and three curves
    assert counts == once | {"serialize": 4, "train": 36, "evaluate": 36}
    assert not (folder / "results").exists()


@pytest.mark.parametrize(("seed", "seeds"), [("4", [4, 5, 6]), ([7], [7]), ([2, 9, 2], [2, 9])])
def test_seeds(folder, seed, seeds):
    (study,) = plan_studies(settings(folder, train={"seed": seed}))
    assert study.outline["seeds"] == seeds and len(study.plans) == 12 * len(seeds)
    assert {plan.config.train.keep for plan in study.plans} == {"last"}


def test_the_data_is_surveyed_once_with_images_and_once_without(folder):
    reader = type(plan_of(settings(folder)).dataset)
    with mock.patch.object(reader, "survey", autospec=True, side_effect=reader.survey) as survey:
        (study,) = plan_studies(settings(folder))
    assert [call.kwargs["needs_images"] for call in survey.call_args_list] == [True, False]
    assert all(plan == make_plan(plan.config) for plan in study.plans[::3])


def test_the_users_own_run_and_cached_orders_are_reused(folder):
    written = settings(folder, model={"orders": ["z"]}, serialize={"orders": ["z", "hilbert"]})
    written["train"] |= {"keep": "last", "seed": [0]}
    (study,) = plan_studies(written)
    assert rows_of(study.outline)["Z-order"]["runs"] == [plan_of(written).run_folder.name]
    assert study.outline["full_model"]["changes"] == [
        "model.orders: ['z'] -> ['nearest', 'next_nearest', 'feature']"
    ]
    steps = needed(step for plan in study.plans for step in plan_steps(plan))
    assert len({step.key for step in steps if step.name == "serialize"}) == 3


def test_rows_that_do_not_apply_are_left_out(folder):
    (study,) = plan_studies(settings(folder, preset="semantickitti-feast-points", train={"seed": [0]}))
    assert len(study.plans) == 8 and not any(plan.config.inputs.camera for plan in study.plans)
    assert len(study.outline["left_out"]) == 5
    assert 'the table "The camera", which needs `model.camera: true`.' in study.outline["left_out"]


def test_fine_tuning_is_refused(folder):
    run = Path(__file__).parents[1] / "stored/format-1/run"
    with pytest.raises(InputError, match=r"Remove train\.init_from"):
        plan_studies(settings(folder, train={"init_from": run}, voxelize={"levels": 1}))


def test_each_preset_gets_its_table_of_accuracies(tmp_path):
    written = {
        "preset": ["scanobjectnn-pcm", "scanobjectnn-pcm-tiny"],
        "dataset": {"root": str(write_scanobjectnn(tmp_path / "raw", points=32)), "partial": True},
        "cache": {"root": str(tmp_path / "cache")},
        "results": {"root": str(tmp_path / "results")},
    }
    study, tiny = plan_studies(written)
    assert (len(study.plans), len(tiny.plans)) == (18, 15)
    data = {"task": "classification", "simulated": False, "benchmark": True, "official_splits": False}
    for plan in study.plans:
        oa = {"traverse": 0.8, "z": 0.5}.get(plan.config.model.serialization, 0.79)
        metrics = {"oa": oa + plan.config.train.seed / 100, "macc": 0.4, "parameters": 310_000, "frames": 9}
        training = {"frames": 20, "steps": 7, "seconds": 60 + 30 * plan.config.train.seed, "device": "cpu"}
        plan.run_folder.mkdir(parents=True)
        (plan.run_folder / "training.json").write_text(json.dumps(training))
        (plan.run_folder / "metrics.json").write_text(
            json.dumps(metrics | {"data": data | {"frames_also_trained_on": 0}})
        )
    page = tabulate(study.outline)
    assert "| published OA (ScanObjectNN) |" in page and "not the official splits" in page
    assert (
        "| Z-order | 51.0 ± 1.0 | -30.0, beyond noise | 40.0 ± 0.0 | +0.0, within noise "
        "| 0.31 M | 1.5 min | 86.78 | 84.67 |"
    ) in page
    assert "| Hilbert | 80.0 ± 1.0 | -1.0, within noise |" in page
    assert "| full model | 81.0 ± 1.0 | reference |" in page


def test_ablate_finishes_what_is_missing_and_always_prints(folder):
    written = settings(folder, train={"seed": [0]}, dataset={"splits": {"train": "01", "val": "08/000000"}})
    init_folder(folder)
    configure(folder, written)
    (study,) = plan_studies(written)
    for plan in study.plans:  # in this process, which spares 23 starts of PyTorch
        build_stages(plan)
        train(plan, plan.run_folder, threads=1)
        if plan is not study.plans[-1]:
            (plan.run_folder / "metrics.json").write_text(
                json.dumps(evaluate(plan, plan.run_folder, threads=1))
            )

    assert jobs(snakemake(folder, "ablate", "--set-threads", "evaluate_job=1")) == {"evaluate"}
    (page,) = folder.glob("results/ablations/*.md")
    again = snakemake(folder, "ablate")
    assert not jobs(again) and page.read_text() in again and "noise unknown" in again
    assert not (folder / "results/latest").is_symlink() and not list(folder.glob("results/*/report.html"))
    assert unused_entries([plan_of(written)]) == []

    rows = rows_of(json.loads(page.with_suffix(".json").read_text()))
    assert all(row["steps"] == [2] for row in rows.values())
    assert rows["random"]["runs"] == rows["no ordering"]["runs"]
    full, blind = (
        json.loads((folder / "results" / rows[name]["runs"][0] / "metrics.json").read_text())
        for name in ("full model", "points and range image, no camera")
    )
    assert full["without_images"]["points_scored"] == full["points_scored"]
    assert rows["all points, full model without images"]["scores"]["miou_present"]["difference"] == (
        full["without_images"]["miou_present"] - blind["miou_present"]
    )
    in_view = full["in_camera_view"]
    assert rows["in view, camera on"]["scores"]["oa"]["difference"] == (
        in_view["camera_on"]["oa"] - in_view["camera_off"]["oa"]
    )
