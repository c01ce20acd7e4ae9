"""The settings that `folder-auto` derives for clouds with a label at each point."""

import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import feast
from feast.cli.main import main
from feast.config.auto.choices import rounded
from feast.config.load import resolve_configs
from feast.config.presets import value_at
from preprocess.errors import InputError
from tests.auto.towns import auto_settings, town, write_tile
from tests.intake.clouds import UTM, sweep, tile, write_las
from tests.tiny import build, new_model, plan_of
from tests.workflow.commands import configure


def survey(folder, cloud):
    for seed, split in enumerate(("train", "val")):
        write_tile(folder / f"raw/{split}/{seed}.las", cloud(seed))
    return folder


def derived(folder, **overrides):
    (config,) = resolve_configs(auto_settings(folder, **overrides))
    return config


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    return survey(tmp_path_factory.mktemp("tiles"), tile)


@given(st.floats(1e-3, 1e3))
def test_a_length_is_rounded_to_a_plain_one_nearby(length):
    plain = rounded(length)
    assert max(plain / length, length / plain) <= (4 / 3) ** 0.5 + 1e-9  # the ladder's widest step is 4/3
    assert rounded(plain) == plain and rounded(10 * plain) == pytest.approx(10 * plain)


def test_voxels_follow_the_spacing_of_the_points(tmp_path):
    sparse, dense = (
        derived(survey(tmp_path / str(count), lambda seed, count=count: tile(seed, count))).voxelize.size
        for count in (4000, 64_000)
    )
    # 2.5 points a square metre lie 0.63 m apart, and 16 times as many a quarter of that.
    assert 0.63 <= sparse <= 2.5 * 0.63 and 3 <= sparse / dense <= 5


def test_airborne_tiles_go_in_patches_without_intensity(tiles):
    config = derived(tiles)
    assert config.model.name == "lean" and config.needed_stages == ["ingest", "patches"]
    assert config.patches.widest_object == 128 and config.augment.slope > 0
    assert config.dataset.features == ("return_number", "number_of_returns")


def test_rooms_have_narrow_objects_level_floors_and_their_intensity(tmp_path):
    def room(seed):
        table = tile(seed, 20_000)
        table[:, :3] = (table[:, :3] - UTM) / 6
        return table

    config = derived(survey(tmp_path, room))
    assert config.voxelize.size <= 0.15 and config.patches.widest_object == 8 and config.augment.slope == 0
    assert "intensity" in config.dataset.features


def test_sweeps_are_trained_on_whole_with_more_weight_on_rare_classes(tmp_path):
    for seed, split in enumerate(("train", "val")):
        write_las(tmp_path / f"raw/{split}/{seed}.las", sweep(seed) * [1, 1, 1, 1000, 1])
    config = derived(tmp_path)
    assert config.dataset.kind == "scan" and config.model.name == "feast" and not config.patches.voxels
    assert config.model.position == ("z",) and config.needed_stages == ["ingest", "voxelize"]
    shares = np.unique(sweep(0)[:, 4], return_counts=True)[1] / len(sweep(0))
    np.testing.assert_allclose(config.loss.class_weights, shares**-0.25, atol=0.01)


def signed_street(seed, kerb):
    """Road 0 with pavement 1 on both sides, and poles 2 with signs 3, seen from 1.7 m above the road."""
    random = np.random.default_rng(seed)
    xy = random.uniform(-20, 20, (20_000, 2))
    paved = np.abs(xy[:, 1]) > 4.5
    parts = [np.column_stack([xy, -1.7 + kerb * paved, paved])]
    for x in range(-15, 16, 5):
        for label, heights in (2, (-1.5, 1)), (3, (1, 1.6)):
            place = random.normal([x + 0.5, 6.5], 0.03, (40, 2))
            parts.append(np.column_stack([place, random.uniform(*heights, 40), np.full(40, label)]))
    return np.concatenate(parts)


@pytest.mark.parametrize(("kerb", "pairs"), [(0.12, ((0, 1),)), (0, ())])
def test_scans_get_the_kerbs_and_the_objects_that_their_labels_show(tmp_path, kerb, pairs):
    for seed, split in enumerate(("train", "val")):
        table = signed_street(seed, kerb)
        write_las(tmp_path / f"raw/{split}/{seed}.las", np.insert(np.add(table, [0, 0, 0, 20]), 3, 0, axis=1))
    classes = {20: "road", 21: "pavement", 22: "pole", 23: "sign"}
    config = resolve_configs(
        auto_settings(tmp_path) | {"dataset": {"root": tmp_path / "raw", "kind": "scan", "classes": classes}}
    )[0]
    assert config.augment.kerb_classes == pairs and bool(config.augment.kerb) == bool(pairs)
    assert set(config.augment.paste_kinds) == {(2, 3)}


@pytest.mark.parametrize("minutes", [1, 10, 240])
def test_the_steps_fill_the_time(tiles, minutes):
    config = derived(tiles, auto={"minutes": minutes})
    train = config.train
    assert config.auto.estimate == pytest.approx(minutes, rel=0.01)
    assert 0 <= train.epochs * config.patches.per_epoch / train.batch_size - train.max_steps < train.epochs
    assert config.model.size == ("base" if minutes == 240 else "small")


def test_each_derived_key_can_be_set(tiles):
    planned = derived(tiles)
    for key in planned.auto.reasons:
        value = value_at(planned.model_dump(mode="json"), key)
        others = {
            "model.name": "spunet",
            "model.size": "base",
            "model.position": ["z"],
            "model.distance": True,
        }
        other = (others | {"dataset.features": []}).get(key)
        other = value + (1 if isinstance(value, int) else 0.125) if other is None else other
        section, name = key.split(".")
        config = derived(tiles, **{section: {name: other}})
        assert value_at(config.model_dump(mode="json"), key) == other
        assert config.auto.reasons[key] == "It is set in your config."


def test_later_rules_build_on_what_the_user_sets(tiles):
    config = derived(tiles, voxelize={"size": 0.25}, train={"epochs": 20})
    assert config.model.columns == 0.25 and config.augment.jitter == 0.01
    assert config.train.max_steps is None and config.auto.estimate == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("key", ["voxelize.size", "auto.minutes", "patches.voxels", "train.epochs"])
@pytest.mark.parametrize("value", [0, "many"])
def test_a_bad_value_is_named(tiles, key, value):
    section, name = key.split(".")
    with pytest.raises(InputError, match=key):
        derived(tiles, **{section: {name: value}})


def test_check_prints_each_value_with_its_reason(tiles, monkeypatch, capsys):
    monkeypatch.chdir(tiles)
    configure(tiles, auto_settings(tiles))
    main(["check"])
    printed, config = capsys.readouterr().out, derived(tiles)
    for key, reason in config.auto.reasons.items():
        value = json.dumps(value_at(config.model_dump(mode="json"), key))
        assert f"  {key}: {value}\n      {reason}\n" in printed
    assert "all of it takes about" in printed


def test_the_run_records_the_plan(town_run):
    recorded = yaml.safe_load((town_run / "config.yaml").read_text())
    assert recorded["model"]["columns"] == 0.5
    assert recorded["auto"]["reasons"]["model.columns"] == "The narrowest columns are one voxel wide."


def test_no_warning_offers_a_feature_that_the_plan_left_out(tmp_path):
    for seed, split in enumerate(["train"] * 3 + ["val"]):
        table = town(seed, 4000)
        colours = dict.fromkeys(("red", "green", "blue"), table[:, 3].astype("u2") * (seed == 0))
        write_tile(tmp_path / f"raw/{split}/{seed}.las", table, **colours)
    assert not plan_of(auto_settings(tmp_path)).warnings
    (warning,) = plan_of(auto_settings(tmp_path, preset="folder-feast-points")).warnings
    assert warning.startswith("colour is not used")


@pytest.mark.parametrize("name", ["spunet", "ptv3", "feast"])
def test_another_model_gets_the_planned_size_and_inputs_and_trains_on_patches(town_plan, name):
    written = auto_settings(town_plan.config.dataset.root.parent, voxelize={"size": 0.5})
    plan = build(written | {"model": {"name": name}, "patches": {"voxels": 200}})
    assert (plan.config.model.size, plan.config.model.position, plan.config.model.columns) == (
        "small",
        (),
        0.5,
    )
    batch = feast.FrameDataset(plan)[0]
    assert len(batch.xyz) < len(town(0)) / 4
    assert feast.Prediction.of(new_model(plan)(batch)).logits.shape == (len(batch.xyz), 3)
