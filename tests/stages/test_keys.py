import shutil
from pathlib import Path

import pytest

from feast.pipeline.plan import Plan
from preprocess.files import write_text
from preprocess.stages.catalogue import STAGES
from tests.tiny import plan_of, settings, street, write_frame

CHECKOUT = Path(__file__).parents[2]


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
        ({"voxelize": {"size": 0.4}}, "voxelize correspondences neighbors serialize patches train"),
        ({"train": {"loader_workers": 3, "checkpoint_activations": True, "lr": "2e-3"}}, ""),
        ({"ops": {"backend": "reference"}}, ""),
        ({"train": {"validate_every": 7}, "name": "mine", "tracking": {"project": "other"}}, ""),
        ({"evaluate": {"max_points": 1000}}, "train"),
    ],
)
def test_a_setting_changes_only_the_keys_that_depend_on_it(folder, override, expected):
    assert changed(plan_of(settings(folder)), plan_of(settings(folder, **override))) == set(expected.split())


def test_only_a_camera_needs_the_nearest_voxels(folder):
    before, after = (plan_of(settings(folder, model={"camera": False}, neighbors={"k": k})) for k in (4, 5))
    assert changed(before, after) == {"neighbors"} and "neighbors" not in before.config.needed_stages


@pytest.fixture
def keys_after(folder, monkeypatch):
    """Which keys change if one of our files reads differently."""
    read_bytes = Path.read_bytes

    def compare(file, edit, **overrides):
        before, edited = plan_of(settings(folder, **overrides)), CHECKOUT / file
        source = read_bytes(edited)
        assert edit(source) != source
        monkeypatch.setattr(
            Path, "read_bytes", lambda path: edit(source) if path == edited else read_bytes(path)
        )
        after = plan_of(settings(folder, **overrides))
        return {
            name for name in ("weights", "run") if vars(before)[f"{name}_key"] != vars(after)[f"{name}_key"]
        }

    return compare


def with_more_code(source):
    return source + b"\nLIMIT = 3\n"


@pytest.mark.parametrize(
    "file",
    [
        "feast/nn/unet.py",
        "feast/nn/mamba.py",
        "feast/ops/reference.py",
        "feast/training/trainer.py",
        "feast/training/muon.py",
        "feast/data/mixing.py",
        "preprocess/geometry/columns.py",
        "preprocess/geometry/adjacency.py",
        "preprocess/stages/neighbors.py",
    ],
)
def test_code_that_decides_the_weights_is_in_the_key(keys_after, file):
    assert keys_after(file, with_more_code) == {"weights", "run"}


@pytest.mark.parametrize(
    "file",
    [
        "feast/models/pcm/encoder.py",
        "preprocess/geometry/farthest.py",
        "feast/cli/main.py",
        "feast/report/page.py",
        "feast/ops/on_triton/sparse_conv.py",
        "feast/training/curves.py",
        "preprocess/formats/las.py",
    ],
)
def test_other_code_is_not(keys_after, file):
    assert not keys_after(file, with_more_code)


@pytest.mark.parametrize(
    "edit",
    [
        lambda source: b"# A comment\n" + source.replace(b"\n", b"\r\n"),
        lambda source: source.replace(b"The training loop.", b"Another docstring."),
        lambda source: source.replace(b"told to stop", b"asked to stop").replace(b"resuming", b"going on"),
        lambda source: source.replace(b"threads: int", b"threads: 'int'"),
    ],
    ids=["comment", "docstring", "messages", "types"],
)
def test_what_cannot_change_a_result_is_not(keys_after, edit):
    assert not keys_after("feast/training/trainer.py", edit)


@pytest.mark.parametrize(("keep", "expected"), [("last", {"run"}), ("best", {"weights", "run"})])
def test_scoring_code_decides_the_weights_only_if_it_chooses_the_epoch(keys_after, keep, expected):
    assert keys_after("feast/evaluation/confusion.py", with_more_code, train={"keep": keep}) == expected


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
    write_text(folder / "plan.json", before.to_json())
    assert plan_of(settings(folder)) == before == Plan.read(folder / "plan.json")
