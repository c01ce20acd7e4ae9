import shutil

import pytest

from feast.pipeline.plan import Plan
from preprocess.files import write_text
from preprocess.stages.catalogue import STAGES
from tests.tiny import plan_of, settings, street, write_frame


def changed(before, after):
    stages = {name for name in STAGES if before.stage_key(name) != after.stage_key(name)}
    return stages | ({"train"} if before.run_key != after.run_key else set())


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"train": {"lr": 0.01}}, "train"),
        ({"train": {"seed": 1}}, "train"),
        ({"model": {"orders": ["nearest"]}}, "train"),
        ({"model": {"orders": ["hilbert"]}}, "serialize train"),
        ({"neighbors": {"k": 5}}, "neighbors train"),
        ({"range_images": {"width": 32}}, "range_images correspondences train"),
        ({"voxelize": {"size": 0.4}}, "voxelize correspondences neighbors serialize train"),
        ({"train": {"loader_workers": 3, "checkpoint_activations": True, "lr": "2e-3"}}, ""),
        ({"ops": {"backend": "reference"}}, ""),
    ],
)
def test_a_setting_changes_only_the_keys_that_depend_on_it(folder, override, expected):
    assert changed(plan_of(settings(folder)), plan_of(settings(folder, **override))) == set(expected.split())


def test_only_a_camera_needs_the_nearest_voxels(folder):
    before, after = (plan_of(settings(folder, model={"camera": False}, neighbors={"k": k})) for k in (4, 5))
    assert changed(before, after) == {"neighbors"} and "neighbors" not in before.config.needed_stages


@pytest.mark.parametrize("file", ["models/unet.py", "training/optimiser.py", "training/muon.py"])
def test_code_that_decides_the_weights_is_in_the_key(folder, monkeypatch, file):
    monkeypatch.setattr("feast.pipeline.plan._PACKAGE", folder / "source")
    write_text(folder / "source" / file, "one")
    before = plan_of(settings(folder))
    write_text(folder / "source" / file, "another")
    assert changed(before, plan_of(settings(folder))) == {"train"}


def test_keys_do_not_depend_on_paths(folder):
    shutil.copytree(folder / "raw", folder / "moved/raw")
    assert not changed(plan_of(settings(folder)), plan_of(settings(folder / "moved")))


@pytest.mark.parametrize("frame_id", ["01/000000", "01/000007"], ids=["replaced", "added"])
def test_a_changed_scan_changes_only_its_shard(folder, frame_id):
    before = plan_of(settings(folder))
    write_frame(folder / "raw", frame_id, *street(99))
    pairs = zip(before.shards, plan_of(settings(folder)).shards, strict=True)
    assert [old.name for old, new in pairs if old.keys != new.keys] == ["01-000000"]


def test_unmounted_data_gives_the_same_plan_and_a_plan_survives_freezing(folder):
    before = plan_of(settings(folder))
    shutil.rmtree(folder / "raw")
    assert plan_of(settings(folder)) == before == Plan.from_json(before.to_json())
