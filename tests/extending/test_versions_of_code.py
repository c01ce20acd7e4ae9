"""One process, and several versions of the user's module: in runs' folders and in the working folder."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import feast
from tests.tiny import settings, street

# It gives every point the class CHOICE, which it imports as late as it can.
MODEL = """
import torch
import feast
from choice import CHOICE

class Network(torch.nn.Linear):
    built_with = CHOICE

    def forward(self, batch):
        from choice import CHOICE
        return 0 * super().forward(batch.xyz) + torch.eye(self.out_features)[CHOICE]

class Constant(feast.Model):
    def network(self, blueprint):
        return Network(3, len(blueprint.classes))
"""
ROAD, BUILDING = 8, 12
IDS = {ROAD: 40, BUILDING: 50}


def choose(work, number):
    (work / "choice.py").write_text(f"CHOICE = {number}\n")


def cache_in(work):
    return feast.build_cache(**settings(work) | {"model": "constant:Constant"})


@pytest.fixture
def first(work):
    (work / "constant.py").write_text(MODEL)
    choose(work, ROAD)
    feast.train(cache_in(work), "first", threads=1)
    return work / "first"


def labels(labeller):
    return set(labeller.label(street(800)[0]).tolist())


@pytest.mark.parametrize("is_imported", [True, False])
def test_training_after_a_run_was_opened_uses_the_edited_file(work, first, is_imported):
    if not is_imported:
        del sys.modules["constant"], sys.modules["choice"]
    path = list(sys.path)
    assert feast.evaluate(first, trust_code=True)["per_class"]["road"] > 0.5
    feast.load_model(first / "model.safetensors", trust_code=True)
    old = feast.Labeller(first, threads=1, trust_code=True)
    assert sys.path == path and ("constant" in sys.modules) == is_imported

    choose(work, BUILDING)
    feast.train(cache_in(work), "second", threads=1)
    assert sys.modules["constant"].Network.built_with == BUILDING
    assert (work / "second/code/choice.py").read_text() == f"CHOICE = {BUILDING}\n"

    new = feast.Labeller("second", threads=1, trust_code=True)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(labels, [old, new] * 2)) == [{IDS[ROAD]}, {IDS[BUILDING]}] * 2
    assert feast.evaluate(first, trust_code=True)["per_class"]["building"] == 0
    assert feast.load_model(first / "model.safetensors", trust_code=True).built_with == ROAD


def test_a_run_that_is_trained_anew_brings_its_new_code(work, first):
    old = feast.Labeller(first, threads=1, trust_code=True)
    choose(work, BUILDING)
    shutil.rmtree(first)
    feast.train(cache_in(work), first, threads=1)
    assert labels(feast.Labeller(first, threads=1, trust_code=True)) == {IDS[BUILDING]}
    assert labels(old) == {IDS[ROAD]}


def test_a_failure_leaves_no_code_in_force(work, first):
    own = sys.modules["constant"]
    with pytest.raises(feast.InputError, match="nowhere"):
        feast.evaluate(first, work / "nowhere", trust_code=True)
    assert sys.modules["constant"] is own and str(first / "code") not in sys.path


def test_a_cache_from_before_an_edit_does_not_train_the_old_code(work, first):
    cache = cache_in(work)
    choose(work, BUILDING)
    with pytest.raises(feast.InputError, match=r"choice\.py changed .* Call feast\.build_cache again"):
        feast.train(cache, "second", threads=1)


def test_missing_weights_are_explained(work, first):
    with pytest.raises(feast.InputError, match=r"raw is not a run: it has no config\.yaml"):
        feast.evaluate(work / "raw")
    (first / "checkpoints/best.safetensors").unlink()
    with pytest.raises(feast.InputError, match=r"has no best checkpoint.*train\.keep: best"):
        feast.evaluate(first, checkpoint="best")
