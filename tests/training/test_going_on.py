"""More epochs for a run that has finished, and what must not change a run's weights."""

import pytest
import torch

import feast
from feast.pipeline.reasons import stopped_twins
from preprocess.errors import InputError
from tests.tiny import built

LEVEL_RATE = {"warmup": 0, "final_lr_share": 1}


def trained(folder, name, **recipe):
    plan = built(folder, model={"camera": False, "range_image": False}, train=recipe)
    summary = feast.train(plan, folder / name, threads=1)
    return summary, feast.load_model(folder / name / "model.safetensors").state_dict()


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_at_a_level_rate_going_on_equals_one_longer_run(folder, optimiser):
    recipe = LEVEL_RATE | {"optimiser": optimiser, "keep": "last"}
    trained(folder, "short", epochs=1, **recipe)
    before = (folder / "short/checkpoints/last.safetensors").read_bytes()
    resumed = trained(folder, "more", epochs=3, resume_from=str(folder / "short"), **recipe)
    whole = trained(folder, "whole", epochs=3, **recipe)
    assert resumed[0]["epochs"] == whole[0]["epochs"]
    torch.testing.assert_close(resumed[1], whole[1], atol=0, rtol=0)
    assert (folder / "short/checkpoints/last.safetensors").read_bytes() == before


def test_the_earlier_best_epoch_is_kept_if_no_later_one_beats_it(folder):
    _, best = trained(folder, "short", epochs=3, lr=0.01)
    summary, kept = trained(folder, "more", epochs=4, lr=0.2, resume_from=str(folder / "short"), **LEVEL_RATE)
    assert summary["kept_epoch"] <= 3 and len(summary["epochs"]) == 4
    torch.testing.assert_close(kept, best, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [({"epochs": 1}, r"Raise train\.epochs"), ({"epochs": 2, "batch_size": 2}, r"train\.batch_size: 1")],
)
def test_a_config_that_cannot_go_on_is_refused(folder, recipe, message):
    trained(folder, "short", epochs=1)
    with pytest.raises(InputError, match=message):
        trained(folder, "more", resume_from=str(folder / "short"), **recipe)


def test_a_half_finished_run_under_another_key_is_pointed_out(folder):
    plan = built(folder, model={"camera": False, "range_image": False})
    earlier = plan.run_folder.with_name(f"{plan.config.preset}-0123456789abcdef")
    feast.train(plan, earlier, threads=1)
    assert not list(stopped_twins(plan))
    (earlier / "training.json").unlink()
    (note,) = stopped_twins(plan)
    assert str(earlier) in note and "train.resume_from" in note


def test_validate_every_changes_no_weight(folder):
    often, seldom = (trained(folder, f"every{n}", epochs=15, batch_size=5, validate_every=n) for n in (1, 15))
    validated = [record["epoch"] for record in seldom[0]["epochs"] if "miou" in record]
    assert validated == [2, 3, 5, 6, 8, 9, 11, 12, 14, 15] and often[0]["kept_epoch"] in validated
    torch.testing.assert_close(often[1], seldom[1], atol=0, rtol=0)
