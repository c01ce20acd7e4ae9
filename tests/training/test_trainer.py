import shutil
from itertools import islice

import pytest
import torch
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from feast.config.load import resolve_configs
from feast.config.runs import checkpoint_path
from feast.config.training import TrainSettings
from feast.models.pcm.encoder import MambaLayer
from feast.nn.unet import FeastBlock
from feast.training import update
from feast.training.checkpoints import load_model
from feast.training.losses import objective
from feast.training.optimiser import learning_rate
from feast.training.schedule import Schedule
from feast.training.trainer import Trainer, train
from preprocess.errors import InputError
from tests.models.test_image_weights import save_encoder
from tests.tiny import build, built, new_model, settings, trainer_of


def last_weights(plan):
    return load_model(checkpoint_path(plan.run_folder, "last")).state_dict()


def test_the_last_epoch_is_kept_on_request(folder):
    plan = built(folder, train={"epochs": 3, "keep": "last"})
    summary = train(plan, plan.run_folder, threads=1)
    assert (summary["kept"], summary["kept_epoch"]) == ("last", 3)
    kept = load_model(plan.run_folder / "model.safetensors").state_dict()
    torch.testing.assert_close(kept, last_weights(plan), atol=0, rtol=0)


def test_a_frozen_image_encoder_keeps_its_weights_and_statistics(folder):
    plan = built(folder, train={"image_lr_scale": 0})
    train(plan, plan.run_folder, threads=1)
    before, after = new_model(plan).state_dict(), last_weights(plan)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert not any(name.startswith("camera_encoder.backbone") for name in changed)
    assert "camera_encoder.neck.laterals.0.weight" in changed


def first_step_of(plan, path):
    """A norm's running mean before and after the first step, and the mean of what it read in between."""
    running, read = trainer_of(plan, threads=1), []
    norm = running.model.get_submodule(path)
    before = norm.running_mean.clone()
    norm.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].detach().clone()))
    running.take_step(running.batches())
    (rows,) = read
    return before, norm.running_mean, rows.transpose(0, 1).flatten(1).mean(dim=1)


def test_a_new_norm_forgets_its_start_and_a_fine_tuned_one_keeps_its_statistics(folder):
    first = built(folder, model={"camera": False})
    _, after, read = first_step_of(first, "embed.1")
    torch.testing.assert_close(after, read)
    train(first, first.run_folder, threads=1)
    second = built(folder, model={"camera": False}, train={"init_from": str(first.run_folder), "seed": 1})
    before, after, read = first_step_of(second, "embed.1")
    assert before.any()
    torch.testing.assert_close(after, 0.9 * before + 0.1 * read)


def test_a_pretrained_image_encoder_keeps_its_statistics(folder):
    weights = save_encoder(folder / "encoder")
    weights["bn1.running_mean"] += 5
    save_file(weights, folder / "encoder/model.safetensors")
    model = {"image_encoder": str(folder / "encoder"), "pretrained": True}
    plan = built(folder, model=model, augment={"enabled": False})
    _, after, read = first_step_of(plan, "camera_encoder.backbone.bn1")
    torch.testing.assert_close(after, 0.9 * 5 + 0.1 * read)


@pytest.mark.parametrize(
    ("steps", "of_dela"), [(500, {0: 1, 19: 0.05, 60: 0.02}), (250, {60: 0.04}), (20, {19: 0.1})]
)
def test_each_norm_comes_to_its_own_momentum_unless_the_run_is_too_short_for_it(folder, steps, of_dela):
    written = settings(folder, preset="semantickitti-pcm-tiny", train={"epochs": 100, "max_steps": steps})
    running = trainer_of(build(written | {"model": {"size": "small", "dela": True}}), threads=1)
    for step, momentum in of_dela.items():
        running.progress.step = step
        running.take_step(running.batches())
        assert running.model.dela.embed.norm.momentum == pytest.approx(momentum)
        assert running.model.embed[1].momentum == (0.1 if step else 1)


def test_max_steps_cuts_the_last_epoch_short(folder):
    plan = built(
        folder,
        model={"camera": False},
        train={"epochs": 9, "max_steps": 7, "validate_every": 9, "keep": "last"},
    )
    summary = train(plan, plan.run_folder, threads=1)
    assert summary["steps"] == 7 and ["miou" in record for record in summary["epochs"]] == [False, True]
    curves = EventAccumulator(str(plan.run_folder / "tensorboard")).Reload()
    sixth, seventh = (event.value for event in curves.Scalars("train/loss")[5:])
    assert summary["epochs"][1]["loss"] == pytest.approx((sixth + seventh) / 2)
    assert curves.Scalars("train/lr")[-1].value < 0.1 * plan.config.train.lr
    assert train(plan, plan.run_folder, threads=1)["epochs"] == summary["epochs"]


def test_training_learns_from_the_cache_alone_and_keeps_the_best_epoch(folder):
    plan = built(folder, train={"epochs": 8, "lr": 0.01, "validate_every": 3})
    shutil.rmtree(folder / "raw")
    summary = train(plan, plan.run_folder, threads=1)
    validated = {record["epoch"]: record for record in summary["epochs"] if "miou" in record}
    assert list(validated) == [1, 2, 3, 4, 5, 6, 7, 8] and validated[8]["oa"] > 0.9
    assert validated[summary["kept_epoch"]]["miou"] == max(record["miou"] for record in validated.values())
    kept, best = plan.run_folder / "model.safetensors", checkpoint_path(plan.run_folder, "best")
    torch.testing.assert_close(load_model(kept).state_dict(), load_model(best).state_dict(), atol=0, rtol=0)
    curves = EventAccumulator(str(plan.run_folder / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("val/miou")] == list(range(5, 45, 5))
    assert curves.Scalars("val_iou/road")[-1].value == pytest.approx(validated[8]["per_class"]["road"])


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_resumed_run_ends_with_the_same_weights(folder, monkeypatch, optimiser):
    recipe = {"optimiser": optimiser, "epochs": 2, "accumulate": 2, "save_minutes": 0}
    whole = built(folder, train=recipe)
    summary = train(whole, whole.run_folder, threads=2)
    workers = {"loader_workers": int(optimiser == "adamw")}  # each takes seconds to start
    broken = built(folder, train=recipe | workers, results={"root": str(folder / "other")})
    take_step = Trainer.take_step

    def stop_in_the_second_epoch(self, batches):
        if self.progress.step == 4:
            raise KeyboardInterrupt
        return take_step(self, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "take_step", stop_in_the_second_epoch)
        train(broken, broken.run_folder, threads=2)
    assert trainer_of(broken, threads=2).progress.step == 4
    assert train(broken, broken.run_folder, threads=2)["epochs"] == summary["epochs"]
    torch.testing.assert_close(last_weights(broken), last_weights(whole), atol=0, rtol=0)


def test_accumulation_averages_the_gradients(folder, monkeypatch):
    plan = built(folder, model={"drop_path": 0}, train={"accumulate": 3, "clip_norm": 1e9})
    running = trainer_of(plan, threads=1)
    batches, model = list(islice(running.batches(), 3)), new_model(plan)
    losses = [
        objective(model(one.to("cpu")), one.classes, plan.config)
        for drawn in batches
        for one in drawn.microbatches
    ]
    (sum(terms["loss"] for terms in losses) / 3).backward()
    monkeypatch.setattr(running.optimiser, "zero_grad", lambda: None)
    running.take_step(iter(batches))
    torch.testing.assert_close(running.model.classify.weight.grad, model.classify.weight.grad)


def test_a_loss_that_is_not_finite_stops_before_the_weights(folder, monkeypatch):
    running = trainer_of(built(folder), threads=1)
    monkeypatch.setattr(
        update, "batch_objective", lambda prediction, *_: {"loss": prediction.logits.sum() * torch.nan}
    )
    with pytest.raises(InputError, match=r"not finite at step 1, on 0\d/00000\d"):
        running.fit()
    assert all(parameter.isfinite().all() for parameter in running.model.parameters())


def test_every_epoch_takes_each_frame_once_from_any_step():
    schedule = Schedule(list("abcdefg"), TrainSettings(epochs=2, batch_size=2, accumulate=2))
    requests = list(schedule.requests_from(0))
    assert [schedule.frames_in(step) for step in range(schedule.steps)] == [4, 3, 4, 3]
    for epoch in (0, 1):
        assert sorted(name for one in requests if one.epoch == epoch for name in one.frame_ids) == list(
            "abcdefg"
        )
    assert list(schedule.requests_from(3)) == requests[6:]


def test_the_rate_warms_up_and_then_follows_a_cosine():
    rates = [learning_rate(TrainSettings(lr=1, warmup=0.2), step, 100) for step in (0, 10, 20, 60, 100)]
    assert rates == pytest.approx([0.1, 0.55, 1, 0.5005, 0.001])


@pytest.mark.parametrize(
    ("preset", "rate_after_epochs"),
    [
        ("modelnet40-pcm", {0: 1e-6, 5: 1e-4, 102.5: 5.5e-5, 200: 1e-5, 249: 1e-5}),
        ("scanobjectnn-pcm", {0: 1e-6, 5: 1e-4, 102.5: 5.5e-5, 200: 1e-5, 249: 1e-5}),
        ("shapenetpart-pcm", {0: 1e-6, 5: 1e-4, 209: 1e-4, 210: 5e-5, 269: 5e-5, 270: 2.5e-5, 299: 2.5e-5}),
        ("s3dis-pcm", {0: 1e-6, 150: 1e-4, 1575: 5.5e-5, 3000: 1e-5}),
    ],
)
def test_the_rate_follows_the_released_schedule(preset, rate_after_epochs):
    recipe = resolve_configs({"preset": preset})[0].train
    rates = {epoch: learning_rate(recipe, 10 * epoch, 10 * recipe.epochs) for epoch in rate_after_epochs}
    assert rates == pytest.approx(rate_after_epochs, rel=0.01)


@pytest.mark.parametrize(("preset", "block"), [("feast-points", FeastBlock), ("pcm-tiny", MambaLayer)])
def test_blocks_move_at_their_share_of_the_rate(folder, preset, block):
    """AdamW's first step moves a weight by the rate itself, unless its gradient is nearly zero."""
    recipe = {"lr": 0.01, "block_lr_scale": 0.1, "warmup": 0, "weight_decay": 0}
    written = settings(folder, preset=f"semantickitti-{preset}", train=recipe)
    running = trainer_of(build(written | {"model": {"size": "small"}}), threads=1)
    before = {weights: weights.detach().clone() for weights in running.model.parameters()}
    running.take_step(running.batches())
    in_blocks = {
        weights
        for part in running.model.modules()
        if isinstance(part, block)
        for weights in part.parameters()
    }
    for members, rate in ((in_blocks, 0.001), (set(before) - in_blocks, 0.01)):
        moves = torch.stack([(weights.detach() - before[weights]).abs().max() for weights in members])
        assert [moves.median(), moves.max()] == pytest.approx([rate, rate], rel=0.01)


@pytest.mark.parametrize(("dataset", "rate"), [("s3dis", 0.0006), ("scannet", 0.0006), ("nuscenes", 0.0002)])
def test_blocks_get_ptv3s_rate(dataset, rate):
    recipe = resolve_configs({"preset": f"{dataset}-feast"})[0].train
    assert recipe.lr * recipe.block_lr_scale == pytest.approx(rate)


def test_a_batch_is_split_by_its_voxels_and_each_frame_is_taken_once(folder):
    (drawn,) = trainer_of(built(folder, train={"batch_size": 5, "voxel_budget": 2500}), threads=1).batches()
    assert (
        sorted(name for one in drawn.microbatches for name in one.frame_ids) == built(folder).splits["train"]
    )
    assert 1 < len(drawn.microbatches) < 5
    assert all(sum(one.levels[0].sizes) <= 2500 or len(one.sizes) == 1 for one in drawn.microbatches)


def test_running_out_of_memory_names_the_setting(folder):
    def exhaust(*_):
        raise torch.OutOfMemoryError("tried to allocate 2 GiB")

    running = trainer_of(built(folder), threads=1)
    running.model.register_forward_pre_hook(exhaust)
    with pytest.raises(InputError, match=r"out of memory\. Lower train\.voxel_budget"):
        running.fit()
