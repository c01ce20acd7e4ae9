"""Each benchmark's own rules."""

import json
import zipfile

import numpy as np
import pytest
import torch

from feast.config.training import AugmentSettings
from feast.evaluation.confusion import Confusion
from feast.evaluation.evaluate import evaluate, evaluate_augmented
from feast.evaluation.folds import pool_folds
from feast.evaluation.predictor import Predictor, augmentation_matrices
from feast.evaluation.scorer import Scorer
from feast.evaluation.submission import write_submission
from feast.models.base import Prediction
from feast.pipeline.plan import plan_submission
from feast.report.page import render_report
from feast.runtime.runtime import start_runtime
from feast.training.trainer import train
from preprocess.datasets.objects.shapenetpart import ShapeNetPart
from preprocess.datasets.semantickitti import dataset as semantickitti
from preprocess.errors import InputError
from tests.tiny import build, build_stages, built, sequence_folder, settings, street, write_frame


def test_an_empty_class_can_be_left_out_but_a_false_alarm_cannot():
    confusion = Confusion(["a", "b", "c"], scores_empty_classes=False)
    confusion.add(np.array([0, 0]), np.array([0, 1]))
    assert confusion.summary()["miou"] == 0.25


def test_part_scores_worked_on_paper():
    scorer = Scorer(ShapeNetPart)
    scorer.add(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]), category=0)  # (1/2 + 2/3 + 1 + 1) / 4
    scorer.add(np.array([0]), np.array([0]), category=0)
    scorer.add(np.array([4, 5]), np.array([4, 4]), category=1)  # (1/2 + 0) / 2
    summary, first = scorer.summary(), 19 / 24
    assert summary["miou"] == summary["instance_miou"] == pytest.approx((first + 1 + 0.25) / 3)
    assert summary["class_miou"] == pytest.approx(((first + 1) / 2 + 0.25) / 2)


def test_folds_are_summed_before_dividing(tmp_path):
    data = {"scores_empty_classes": True, "official_splits": True}
    for name, hits in (("one", 1), ("two", 9)):
        fold = {
            "confusion": [[hits, 1, 0], [0, 0, 0]],
            "per_class": {"a": 0, "b": 0},
            "miou": 0,
            "data": data,
        }
        (tmp_path / name).mkdir()
        (tmp_path / name / "metrics.json").write_text(
            json.dumps(fold | {"parameters": 1, "format_version": 1})
        )
    assert pool_folds(list(tmp_path.glob("*/metrics.json")))["per_class"]["a"] == 10 / 12


class ReadsTheAnswer(torch.nn.Module):
    """Labels a point with its last feature, and records the size of each pass."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def forward(self, batch):
        self.sizes.append(len(batch.xyz))
        return Prediction(torch.nn.functional.one_hot(batch.features[:, -1].long(), 19).float())


@pytest.mark.parametrize("augmented", [False, True])
@pytest.mark.parametrize("model", ["feast", "pcm-tiny"])
def test_tiles_and_turns_bring_each_label_back_to_its_point(folder, model, augmented):
    points, _ = street(4)
    answers = (points[:, 0] // 0.5 + points[:, 1] // 0.5) % 2  # constant within a voxel
    points[:, 3] = np.where(answers, 8, 12)
    write_frame(folder / "raw", "08/000000", points, np.where(answers, 40, 50).astype(np.uint32))
    written = settings(folder, preset=f"semantickitti-{model}", evaluate={"max_points": 500})
    plan, network = (
        build(written if model == "feast" else written | {"model": {"points": 500}}),
        ReadsTheAnswer(),
    )
    (labelled,) = Predictor(network, plan.config, plan.store, start_runtime(plan.config, 1)).label(
        ["08/000000"], matrices=augmentation_matrices(plan.config.augment) if augmented else [None]
    )
    np.testing.assert_array_equal(labelled.predicted, labelled.truth)
    assert max(network.sizes) <= 500 and len(network.sizes) >= (4 * 13 if augmented else 4)


def test_test_time_augmentation_stays_within_the_recipe():
    assert augmentation_matrices(AugmentSettings(rotate=0, mirror=0, scale=(1, 1))) == [None]
    assert len(augmentation_matrices(AugmentSettings())) == 13


def test_the_report_keeps_our_scores_augmented_ones_and_published_ones_apart(folder, monkeypatch):
    monkeypatch.setattr(semantickitti, "OFFICIAL", {"train": {"00": 3, "01": 2}, "val": {"08": 2}})
    plan = built(folder, dataset={"splits": {"train": None, "val": None}})
    for name, step in (("training", train), ("metrics", evaluate), ("metrics-tta", evaluate_augmented)):
        text = json.dumps(step(plan, plan.run_folder, 1))
        (plan.run_folder / f"{name}.json").write_text(text)
    page = render_report(plan.run_folder)
    assert (
        page.index("one pass")
        < page.index("13 passes")
        < page.index("Published by others")
        < page.index("73.2")
    )
    assert "cannot be compared" not in page


def test_a_submission_holds_every_test_scan_or_is_refused(folder, monkeypatch):
    monkeypatch.setitem(semantickitti.OFFICIAL, "test", {"11": 2})
    plan = built(folder, dataset={"partial": True})
    train(plan, plan.run_folder, 1)
    for number in range(2):
        write_frame(folder / "raw", f"11/{number:06}", *street(number))
        (sequence_folder(folder / "raw", "11") / f"labels/{number:06}.label").unlink()
        if not number:
            with pytest.raises(InputError, match=r"every scan of the official test split.*1 frames of 11"):
                plan_submission(plan)
    write_submission(
        build_stages(plan_submission(plan)), plan.run_folder, 1, plan.run_folder / "submission.zip"
    )
    with zipfile.ZipFile(plan.run_folder / "submission.zip") as archive:
        assert "sequences/11/predictions/" in archive.namelist()
        labels = np.frombuffer(archive.read("sequences/11/predictions/000001.label"), "<u4")
    assert len(labels) == len(street(1)[0]) and set(labels) <= {
        ids[0] for ids in semantickitti.CLASS_MAP.ids.values()
    }
