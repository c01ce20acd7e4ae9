"""Nothing in a user's folder is dropped or shifted silently."""

import shutil

import numpy as np
import pytest
from pyproj import Transformer

from preprocess.cache.keys import key_of
from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.files import write_text
from tests.datasets.test_folder import ingested, plan
from tests.datasets.writers.folder import write_cloud, yard
from tests.intake.clouds import tile, write_las
from tests.tiny import plan_of, street, write_dataset

COARSE = {"voxelize": {"size": 0.3}}


def fill(root, *names):
    for number, name in enumerate(names):
        write_cloud(root / name, yard(number, 200))
    return root


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("train", "val", "test"), [("train", "validation", "test"), ("Training", "Val", "TESTING")]
)
def test_split_folders_in_any_spelling_with_subfolders(root, train, val, test):
    fill(root, f"{train}/a.ply", f"{train}/north/2024/a.ply", f"{val}/b.ply", f"{test}/c.ply")
    expected = {"train": [f"{train}/a", f"{train}/north/2024/a"], "val": [f"{val}/b"], "test": [f"{test}/c"]}
    planned = plan(root)
    assert planned.splits == expected and not planned.notes
    assert ingested(planned, f"{train}/north/2024/a").usable == 200


def test_the_docs_example_of_named_splits(root):
    fill(root, "train/a.laz", "train/b.ply", "val/c.pcd")
    assert plan(root, splits={"val": ["b", "c"]}).splits == {
        "train": ["train/a"],
        "val": ["train/b", "val/c"],
    }
    write_cloud(root / "val/b.ply", yard(7, 200))
    with pytest.raises(InputError, match="b may be train/b or val/b"):
        plan(root, splits={"val": ["b"]})


def test_whatever_is_not_used_is_listed(root):
    fill(root, "train/a.ply", "val/b.ply", "spare/c.ply")
    np.save(root / "train/bare.npy", yard(5, 200)[:, :3])
    write_las(root / "train/unclassified.laz", tile(0) * [1, 1, 1, 1, 0])
    for name in ("train/d.obj", "train/lost.labels", "README.md"):
        (root / name).write_text("1")
    (root / "train/metadata.csv").write_text("name,site\na,north\n")
    planned = plan(root)
    notes = " ".join(planned.notes)
    assert planned.splits == {"train": ["train/a"], "val": ["val/b"]} and "README" not in notes
    assert all(
        name in notes
        for name in ("spare/c.ply", "bare.npy", "unclassified.laz", "d.obj", "metadata.csv", "lost.labels")
    )


@pytest.mark.parametrize("name", ["train/a.las.labels", "labels/a.txt", "train/labels/a.labels"])
def test_label_files_in_their_usual_places_with_unlabelled_points(root, name):
    fill(root, "train/a.las", "val/b.ply")
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text("-1\nnan\n" + "7\n" * 198)
    cloud = ingested(plan(root), "train/a")
    assert cloud.in_file_order(cloud.classes, 9).tolist() == [-1, -1] + [1] * 198


def test_adding_files_never_moves_a_held_out_cloud_into_training(root):
    fill(root, "m.npy", "n.npy")
    held_out = set(plan(root).splits["val"])
    for number in range(28):
        write_cloud(root / f"{number * 7 % 29}.npy", yard(number + 2, 200))
        assert held_out <= (held_out := set(plan(root).splits["val"]))
    assert 3 <= len(held_out) <= 10


def test_a_cache_of_format_1_keeps_its_held_out_clouds(root):
    fill(root, *(f"{number}.npy" for number in range(10)))
    write_text(root.parent / f"cache/inventory/{key_of(str(root), 1)}-contents.json", "{}")
    assert plan(root).splits["val"] == plan(root).splits["val"] == ["4", "9"]


def test_a_held_out_copy_in_any_format_and_order_is_refused(root):
    fill(root, "train/a.ply", "train/b.ply")
    write_cloud(root / "val/c.laz", yard(1, 200)[::-1])
    with pytest.raises(InputError, match=r"c\.laz is held out, but is a copy of the training cloud .*b\.ply"):
        plan(root)


def test_a_title_that_may_be_a_class_is_refused(root):
    for number in range(2):
        write_las(root / f"{number}.las", tile(number) - [0, 0, 0, 0, 2])
    (root / "classes.txt").write_text("Montpellier\nground\na\nb\nvegetation\nbuilding\n")
    with pytest.raises(InputError, match="If its first line, `Montpellier`, is a title"):
        plan(root, COARSE)


def test_one_cloud_without_colour_leaves_it_to_the_others(root):
    rgb = dict(zip(COLOUR, np.random.default_rng(0).integers(0, 65536, (3, 4000)), strict=True))
    for number, name in enumerate(["train/a", "train/b", "train/grey", "val/c"]):
        write_las(root / f"{name}.las", tile(number), **({} if "grey" in name else rgb))
    planned = plan(root, COARSE)
    assert planned.dataset.features == ("intensity", *COLOUR) and "grey.las: no colour" in planned.notes[0]
    np.testing.assert_allclose(ingested(planned, "train/grey").features[:, 1:], 0.5, atol=0.02)


def test_withheld_points_noise_and_water_are_masked_and_unclassified_points_are_not(root):
    table, withheld = tile(0), np.arange(4000) < 10
    table[10:20, 4], table[20:30, 4], table[30:40, 4], table[40:50, 4] = 7, 18, 9, 1
    write_las(root / "train/a.las", table, withheld=withheld)
    write_las(root / "val/b.las", tile(1))
    planned = plan(root, COARSE, ignore=[1, 9])
    cloud = ingested(planned, "train/a")
    assert planned.dataset.class_map.names == ["2", "5", "6"] and cloud.masked == 40
    assert (cloud.in_file_order(cloud.classes, 9) < 0).tolist() == [True] * 50 + [False] * 3950
    assert ingested(plan(root, COARSE, ignore=[1], unlabelled=[1, 9]), "train/a").masked == 30


def test_sparse_labels_leave_the_unlabelled_points_in_view(root):
    for number in range(2):
        table = tile(number)
        table[100:, 4] = 99
        write_las(root / f"{number}.las", table)
    assert ingested(plan(root, COARSE, ignore=99), "0").masked == 0


def test_degrees_are_projected_and_clouds_that_state_nothing_are_refused(root):
    to_degrees = Transformer.from_crs(32631, 4326, always_xy=True).transform
    tables = [np.column_stack([*to_degrees(*tile(n)[:, :3].T), tile(n)[:, 3:]]) for n in range(2)]
    for number, table in enumerate(tables):
        write_las(root / f"{number}.laz", table, 4326, [1e-8, 1e-8, 0.01])
    np.testing.assert_allclose(np.ptp(ingested(plan(root, COARSE), "0").xyz, axis=0)[:2], 40, atol=0.5)
    changes = {"unit: degrees": tables, "unit: UNIT": [tile(n) * [1e3, 1e3, 1e3, 1, 1] for n in range(2)]}
    changes["up: y"] = [tile(n)[:, [0, 2, 1, 3, 4]] for n in range(2)]
    for remedy, changed in changes.items():
        shutil.rmtree(root)
        for number, table in enumerate(changed):
            write_cloud(root / f"{number}.npy", table)
        with pytest.raises(InputError, match=f"dataset.{remedy}"):
            plan(root, COARSE)
        key, value = remedy.replace("UNIT", "mm").split(": ")
        sides = np.ptp(ingested(plan(root, COARSE, **{key: value}), "0").xyz, axis=0)
        np.testing.assert_allclose(sides, [40, 40, 12], atol=0.5)


def test_one_training_cloud_unlike_the_others_is_named(root):
    for number in range(4):
        write_cloud(root / f"{'val' if number == 3 else 'train'}/{number}.npy", tile(number))
    write_cloud(root / "train/mm.npy", tile(5) * [1e3, 1e3, 1e3, 1, 1])
    write_cloud(root / "train/tipped.npy", tile(6)[:, [0, 2, 1, 3, 4]])
    with pytest.raises(
        InputError, match=r"mm\.npy: it states no unit.*\n.*tipped\.npy: its ground seems to face y"
    ):
        plan(root, COARSE)


def test_another_file_rebuilds_no_other_shard(root):
    fill(root, "train/a.ply", "val/b.ply")
    before = plan(root).stage_paths("ingest")
    write_cloud(root / "train/c.ply", yard(5, 200))
    after = plan(root).stage_paths("ingest")
    assert after[0] != before[0] and after[1] == before[1]


def test_own_ids_in_semantickittis_layout(root):
    write_dataset(root)
    written = {"root": root, "classes": {40: "street", 50: "wall"}, "ignore": 0}
    planned = plan_of(
        {"preset": "semantickitti-feast-quick-camera", "dataset": written, "cache": {"root": root / "c"}}
    )
    assert planned.splits["val"] == ["08/000000", "08/000001"] and len(planned.splits["train"]) == 5
    cloud, (points, ids) = ingested(planned, "08/000000"), street(800)
    np.testing.assert_array_equal(cloud.in_file_order(cloud.xyz, 0), points[:, :3])
    np.testing.assert_array_equal(
        planned.dataset.class_map.to_ids(cloud.in_file_order(cloud.classes, -1)), ids
    )
    assert len(cloud.cameras) == 1 and not planned.notes
    assert plan(root, splits={"val": [1]}).splits["val"] == ["01/000000", "01/000001"]


def test_rooms_as_pointcept_prepares_them(root):
    random = np.random.default_rng(0)
    for number, room in enumerate(("train/scene0000_00", "val/scene0001_00")):
        table = yard(number, 200, origin=0)
        arrays = {"coord": table[:, :3].astype("f4"), "color": random.integers(0, 256, (200, 3), "u1")}
        arrays |= {"normal": np.tile([0.0, 0, 1], (200, 1)), "instance": np.arange(200)}
        arrays["segment20"] = np.where(table[:, 4] == 7, -1, table[:, 4]).astype("i2")
        (root / room).mkdir(parents=True)
        for name, array in arrays.items():
            np.save(root / room / name, array)
    planned = plan(root)
    assert planned.splits["val"] == ["val/scene0001_00"] and planned.dataset.features == (*COLOUR, *NORMAL)
    cloud = ingested(planned, "val/scene0001_00")
    np.testing.assert_allclose(
        cloud.in_file_order(cloud.features, 0)[:, :3], arrays["color"] / 255, atol=1e-6
    )
    assert np.bincount(cloud.classes + 1).tolist() == [50, 100, 50] and not planned.notes
    np.save(root / room / "color", arrays["color"][::-1])
    assert plan(root).run_key != planned.run_key


def test_files_named_as_splits_and_predicted_labels_among_loose_clouds(root):
    fill(root, "train.laz", "more/a.ply", "val.laz", "labelled/val.laz")
    (root / "labelled/.feast-mamba-labels.json").touch()
    (root / "more/loop").symlink_to(root)
    planned = plan(root)
    assert planned.splits == {"train": ["more/a", "train"], "val": ["val"]}
    assert "labelled/val.laz" in planned.notes[0]
