"""What Point Cloud Mamba reads of an object, and how its parts are voted on."""

import pickle

import numpy as np
import pytest
import torch

from feast.config.load import resolve_configs
from feast.config.presets import merged
from feast.evaluation.predictor import Predictor, augmentation_matrices
from feast.evaluation.small_parts import absorb_small_parts
from feast.models.base import Prediction
from feast.models.pcm.settings import PcmSettings
from feast.runtime.runtime import start_runtime
from preprocess.stages.ingest import INGEST
from tests.datasets.writers.objects import write_modelnet_h5, write_scanobjectnn, write_shapenetpart
from tests.tiny import build, sample

WRITERS = {
    "modelnet40": write_modelnet_h5,
    "scanobjectnn": write_scanobjectnn,
    "shapenetpart": write_shapenetpart,
}


def objects(folder, dataset, **overrides):
    """Shapes of a few hundred points, of which 100 are read."""
    if not (folder / "raw").exists():
        WRITERS[dataset](folder / "raw", points=300)
    written = {
        "preset": f"{dataset}-pcm-tiny",
        "dataset": {"root": str(folder / "raw"), "partial": True},
        "cache": {"root": str(folder / "cache")},
        "model": {"points": 100},
        "ops": {"device": "cpu"},
    }
    return build(merged(written, overrides))


def drawn(plan, seed):
    frame = plan.store.frame(plan.splits["train"][0])
    return plan.config.model.sampler(plan.config).sample(frame, lambda: frame, np.random.default_rng(seed))[0]


def test_modelnet_is_read_by_its_coordinates_alone(tmp_path):
    batch = drawn(objects(tmp_path, "modelnet40"), seed=0)
    assert torch.equal(batch.features, batch.xyz)


def test_a_remembered_object_is_drawn_as_a_freshly_read_one(tmp_path):
    plan = objects(tmp_path, "modelnet40")
    sampler = plan.config.model.sampler(plan.config)
    for seed, frame_id in enumerate(2 * plan.splits["train"][:2]):
        kept, fresh = (
            one.sample(plan.store.frame(frame_id), None, np.random.default_rng(seed))[0]
            for one in (sampler, pickle.loads(pickle.dumps(sampler)))
        )
        assert torch.equal(kept.xyz, fresh.xyz) and torch.equal(kept.classes, fresh.classes)


def test_objects_that_share_a_pass_get_the_probabilities_that_each_gets_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "feast.evaluation.predictor._POINTS_A_PASS", 300
    )  # so passes end amid a shape's votes
    plan, passes = objects(tmp_path, "modelnet40"), []

    class FirstPoints(torch.nn.Module):
        def forward(self, batch):
            passes.append(len(batch.sizes))
            return torch.stack([part[:40].sum(dim=1) for part in batch.xyz.split(batch.sizes)])

    ids, matrices = plan.splits["train"][:4], [None, np.diag([1, 2, 3.0])]
    predictor = Predictor(FirstPoints(), plan.config, plan.store, start_runtime(plan.config, 1))
    labelled = list(predictor.label(ids, matrices=matrices, probabilities=True))
    assert passes == [3, 3, 2]
    sampler = plan.config.model.sampler(plan.config)
    for one in labelled:
        votes = [
            FirstPoints()(sampler.tile(one.frame, 0, matrix).batch).softmax(dim=1) for matrix in matrices
        ]
        np.testing.assert_allclose(one.verdict.probabilities, sum(votes) / 2, atol=1e-3)


@pytest.mark.parametrize("dataset", ["scanobjectnn", "shapenetpart"])
def test_an_object_is_scaled_and_measured_and_then_fitted_to_the_unit_ball(tmp_path, dataset):
    plan = objects(tmp_path, dataset, augment={"scale": [2, 2], "jitter": 0})
    frame_id = plan.splits["train"][0]
    height = np.ptp(plan.store.frame(frame_id).load(INGEST).xyz[:, 2])
    for batch, scale in ((drawn(plan, seed=0), 2), (sample(plan, frame_id), 1)):
        assert batch.xyz.norm(dim=1).max() == pytest.approx(1, abs=1e-5)
        assert batch.xyz.mean(dim=0).abs().max() < 1e-5
        assert batch.features[:, 3].min() == 0
        assert batch.features[:, 3].max() == pytest.approx(scale * height, rel=0.05)


def test_a_run_stored_without_the_settings_fits_all_points_and_reads_the_height(tmp_path):
    plan = objects(tmp_path, "scanobjectnn", model=PcmSettings(points=100).model_dump())
    xyz = plan.store.frame(plan.splits["val"][0]).load(INGEST).xyz
    centred = xyz - xyz.mean(axis=0)
    batch = sample(plan, plan.splits["val"][0])
    found = batch.xyz.numpy() * np.linalg.norm(centred, axis=1).max()
    assert np.abs(found[:, None] - centred).max(axis=2).min(axis=1).max() < 1e-5
    np.testing.assert_allclose(batch.features[:, 3], found[:, 2] - found[:, 2].min(), atol=1e-5)


def test_points_drawn_from_the_farthest_keep_their_distance(tmp_path):
    even, random = (
        torch.pdist(drawn(objects(tmp_path, "scanobjectnn", augment={"farthest": count}), seed=0).xyz).min()
        for count in (120, None)
    )
    assert even > 3 * random


def test_shapenetpart_votes_over_ten_stretched_copies():
    (config,) = resolve_configs({"preset": "shapenetpart-pcm"})
    plain, *others = augmentation_matrices(config.augment)
    stretches = np.array([matrix.diagonal() for matrix in others])
    assert config.evaluate.tta and plain is None and np.count_nonzero(others) == 30
    assert len(np.unique(stretches)) == 30 and (np.abs(stretches - 1) <= 0.2).all()


def test_a_small_part_is_outvoted_by_its_neighbours():
    line = np.float32(np.arange(20)[:, None] * [1, 0, 0])
    parts = np.array([0, 0, 2, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 1, 1, 3, 3, 3])
    assert absorb_small_parts(line, parts, 3).tolist() == [0] * 8 + [1] * 9 + [3] * 3
    assert absorb_small_parts(line, parts, 50).tolist() == parts.tolist()


class OneStrayPoint(torch.nn.Module):
    def forward(self, batch):
        logits = torch.zeros(len(batch.xyz), 50)
        logits[:, 0], logits[7, 1] = 1, 2
        return Prediction(logits)


@pytest.mark.parametrize(("evaluate", "parts"), [({}, {0}), ({"smallest_part": 0}, {0, 1})])
def test_shapenetpart_drops_a_stray_part(tmp_path, evaluate, parts):
    plan = objects(tmp_path, "shapenetpart", evaluate=evaluate)
    predictor = Predictor(OneStrayPoint(), plan.config, plan.store, start_runtime(plan.config, 1))
    (labelled,) = predictor.label(["test/airplane/4d"])
    assert set(labelled.predicted) == parts
