"""A folder for each class, with nothing but `preset: folder-auto`."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import feast
from feast.cli.main import main
from preprocess.errors import InputError
from tests.datasets.writers.solids import solid, tumbled, write_object, write_solids
from tests.tiny import plan_of
from tests.workflow.commands import configure

NAMES = ("plank", "rod", "sphere")
FAR = np.array([500_000.0, 5_400_000.0, 300.0])


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "raw"


def planned(root, preset="folder-auto", **dataset):
    return plan_of({"preset": preset, "dataset": {"root": str(root), **dataset}})


def test_solids_in_any_pose_unit_place_and_format_are_told_apart(root, capsys):
    def anywhere(xyz, random):
        return tumbled(xyz, random) * random.choice([1, 1000]) + FAR * random.integers(2)

    for seed, suffix in enumerate(("ply", "las", "csv")):
        write_solids(root, NAMES, 4, f"{{name}}/{suffix}{{n}}.{suffix}", anywhere, seed)
    random = np.random.default_rng(3)
    write_object(root / "rod/few.ply", solid("rod", random, 10))
    write_object(root / "sphere/many.ply", solid("sphere", random, 100_000))
    short = {"model": {"points": 48}, "train": {"batch_size": 11, "epochs": 15}}
    configure(root.parent, {"preset": "folder-auto", "dataset": {"root": str(root)}, **short})
    main(["check"])
    plan = capsys.readouterr().out
    assert "model.principal_axes: true" in plan and 'model.size: "small"' in plan

    assert len(feast.build_cache()["sphere/many"]["points"]) == 4096
    root.rename("away")
    feast.train(feast.open_cache(), "run", threads=1)
    root.with_name("away").rename(root)

    new = root.with_name("new")
    write_solids(new, NAMES, 2, change=lambda xyz, random: tumbled(xyz, random) * 0.01, seed=4)
    write_object(new / "sphere/many.las", solid("sphere", random, 100_000) + FAR)
    write_object(new / "rod/few.csv", solid("rod", random, 10))
    capsys.readouterr()
    main(["predict", "run", str(new), "--out", "out"])
    printed = [line.split(": ") for line in capsys.readouterr().out.splitlines()]
    assert len(printed) == 8
    assert all(path.startswith(f"out/{name}/") for path, name in printed), printed

    (new / "sphere").rename(new / "ball")
    for arguments, objects in (([str(new)], 5), ([str(new), "--map", "ball=sphere"], 8), ([], None)):
        main(["evaluate", "run", *arguments, "--json"])
        scores = json.loads(capsys.readouterr().out)
        assert scores["oa"] > 0.85
        assert scores["points_scored"] == (objects or scores["frames"])


def test_each_class_is_held_out_and_stays_so(root):
    write_solids(root, ["cube"], 12)
    write_solids(root, ["rod"], 2)
    before = planned(root)
    assert {one.partition("/")[0] for one in before.splits["val"]} == {"cube", "rod"}
    cube, rod = before.config.loss.class_weights
    assert rod > cube
    write_solids(root, place="{name}/a{n}.ply", seed=1)
    after = planned(root)
    assert all(set(before.splits[split]) <= set(after.splits[split]) for split in ("train", "val"))


@pytest.mark.parametrize("place", ["{split}/{{name}}/{{n}}.ply", "{{name}}/{split}/{{n}}.ply"])
def test_the_split_lies_above_or_below_the_class(root, place):
    write_solids(root, place=place.format(split="train"))
    write_solids(root, count=1, place=place.format(split="test"), seed=1)
    plan = planned(root)
    assert plan.classes == ["cube", "rod"]
    assert {split: len(ids) for split, ids in plan.splits.items()} == {"train": 6, "val": 2, "test": 2}
    assert not plan.warnings


def test_the_turns_follow_from_the_poses(root):
    def about_y(xyz, random):
        return Rotation.from_euler("y", random.uniform(0, 7)).apply(xyz)

    write_solids(root / "still", ("plank", "rod"), 12)
    write_solids(root / "turned", ("plank", "rod"), 20, change=about_y)
    still, turned = (planned(root / name).config for name in ("still", "turned"))
    assert (still.augment.rotate, still.augment.mirror, still.model.principal_axes) == (0, 0, False)
    assert (turned.dataset.up, turned.augment.rotate, turned.model.principal_axes) == ("y", 1, False)


def test_size_is_read_if_it_tells_the_class(root):
    write_solids(root, ["sphere"], place="pea/{n}.ply", change=lambda xyz, _: 4 * xyz)
    write_solids(root, ["sphere"], place="plum/{n}.ply", change=lambda xyz, _: 20 * xyz, seed=1)
    dataset = feast.FrameDataset(feast.build_cache(preset="folder-auto", dataset={"root": str(root)}), "val")
    pea, plum = (float(dataset[place].features[:, 3].max()) for place in (0, 1))
    assert plum / pea == pytest.approx(5, rel=0.15)
    assert 0.5 < plum < 10  # near the coordinates' range, whatever the unit
    write_solids(root, ["sphere"], place="plum/{n}.ply", change=lambda xyz, _: 4 * xyz, seed=1)
    assert not planned(root).config.model.height


def test_point_labels_make_scenes_unless_the_kind_is_given(root):
    random = np.random.default_rng(0)
    paths = [root / name / f"{n}.ply" for name in ("north", "south") for n in range(3)]
    for path in paths:
        write_object(path, solid("cube", random), labels=5)
    with pytest.raises(InputError, match=r"0\.ply has one label for all its points.*dataset.kind: object"):
        planned(root)
    for path in paths:
        write_object(path, solid("cube", random), labels=random.integers(2, size=200))
    assert planned(root).dataset.task == "scenes"
    for preset in ("folder-auto", "folder-pcm-tiny"):
        assert planned(root, preset, kind="object").classes == ["north", "south"]


def test_faults_in_the_layout_are_named(root):
    write_solids(root, count=1)
    with pytest.raises(InputError, match="only one cloud in each folder"):
        planned(root)
    write_solids(root)
    with pytest.raises(InputError, match=r"rod/0\.ply lies in the folder rod, which the class list lacks"):
        planned(root, classes={3: "cube", 9: "pole"})
    shutil.copytree(root / "rod", root / "train")
    with pytest.raises(InputError, match=r"train/0\.ply.*cannot have a split's name"):
        planned(root)
