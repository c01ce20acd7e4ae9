import shutil

import numpy as np
import pytest
import yaml

from feast.config.load import resolve_configs
from feast.config.presets import merged
from preprocess.datasets.folder import contents as folder_contents
from preprocess.datasets.folder.labels import read_class_list
from preprocess.errors import InputError
from preprocess.geometry.projection import project
from preprocess.stages.ingest import INGEST
from tests.datasets.writers.folder import write_calibration, write_cloud, write_folder, write_image, yard
from tests.tiny import plan_of

CLASSES = {0: "ground", 7: "car", 42: "big tree"}


@pytest.fixture
def root(tmp_path):
    write_folder(tmp_path / "my data", 400)
    return tmp_path / "my data"


def plan(root, more=None, **dataset):
    written = {
        "preset": "folder-feast",
        "dataset": {"root": str(root), **dataset},
        "cache": {"root": str(root.parent / "cache")},
        "model": {"size": "small", "image_encoder": "test_resnet", "pretrained": False},
    }
    return plan_of(merged(written, more or {}))


def ingested(planned, frame_id):
    for task in planned.tasks("ingest"):
        task.run()
    return planned.store.frame(frame_id).load(INGEST)


def test_every_format_gives_its_points_and_classes(root):
    planned = plan(root)
    assert sorted(planned.splits["train"] + planned.splits["val"]) == [f"yard{n}" for n in range(6)]
    assert not planned.official and not planned.dataset.allows_no_label
    for number, frame in enumerate(planned.shards[0].frames):
        capture, table = planned.dataset.read(frame), yard(number, 400)
        np.testing.assert_allclose(capture.points[:, :3] + np.array(capture.offset), table[:, :3], 0, 1e-5)
        np.testing.assert_array_equal(capture.points[:, 3], table[:, 3])
        np.testing.assert_array_equal(planned.dataset.class_map.to_ids(capture.classes), table[:, 4])


def test_the_saved_config_and_later_plans_need_no_data(root, monkeypatch):
    (root / "classes.txt").write_text("0 ground\n7 car\n42 big tree\n")
    first = plan(root)
    monkeypatch.delattr(folder_contents, "read_points")
    assert plan(root).run_key == first.run_key
    shutil.rmtree(root)
    assert plan(root).run_key == first.run_key
    (saved,) = resolve_configs(yaml.safe_load(yaml.safe_dump(first.config.model_dump(mode="json"))))
    assert saved.source.class_map.ids == {"ground": (0,), "car": (7,), "big tree": (42,)}
    assert saved.source.features == ("intensity",)


def test_splits(root):
    assert plan(root, splits={"val": ["yard0.ply"]}).splits["train"] == [f"yard{n}" for n in range(1, 6)]
    assert plan(root, splits={"train": ["yard0", "yard4"]}).splits["val"] == [
        f"yard{n}" for n in (1, 2, 3, 5)
    ]
    with pytest.raises(InputError, match="lacks yard9"):
        plan(root, splits={"val": "yard9"})
    write_cloud(root / "train/a.b.ply", yard(0, 40))
    write_cloud(root / "val/a.b.PLY", yard(1, 40))
    assert plan(root).splits == {"train": ["train/a.b"], "val": ["val/a.b"]}


def test_ignored_and_merged_ids(root):
    dataset = plan(root, classes={0: "a", 7: "b", 9: "b", 42: "c"}, ignore=0).dataset
    assert dataset.class_map.ids == {"b": (7, 9), "c": (42,)} and dataset.allows_no_label
    assert dataset.class_map.to_ids(np.array([-1, 0, 1])).tolist() == [0, 7, 42]


def test_settings_that_change_what_is_read_change_the_key(root):
    choices = [{}, {"features": []}, {"kind": "scan", "force": True}, {"ignore": [7]}, {"scales": {"i": 2}}]
    assert len({plan(root, **choice).stage_key("ingest") for choice in choices}) == len(choices)


@pytest.mark.parametrize("ending", [".label", "_lidarseg.bin", ".labels", ".labels.npy"])
def test_a_label_file_wins_over_the_field(root, ending):
    ids, path = np.arange(400, dtype="<u4") % 2 * 9, root / f"yard0{ending}"
    write = {
        ".label": (ids | 5 << 16).tofile,
        "_lidarseg.bin": ids.astype(np.uint8).tofile,
        ".labels": lambda path: np.savetxt(path, ids, "%d", newline="\r\n", header="label", comments=""),
        ".labels.npy": lambda path: np.save(path, ids),
    }
    write[ending](path)
    planned = plan(root)
    cloud = ingested(planned, "yard0")
    np.testing.assert_array_equal(planned.dataset.class_map.to_ids(cloud.classes), ids[cloud.file_rows])
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match=path.name):
        plan(root)


def test_cameras_follow_a_cloud_in_map_coordinates(root):
    camera = {"model": {"camera": True}}
    with pytest.raises(InputError, match="has no images"):
        plan(root, camera)
    write_image(root / "yard0.left.png")
    write_image(root / "yard0.JPG")
    write_calibration(root / "calibration.json")
    with pytest.raises(InputError, match=r"yard0\.left\.png has no calibration"):
        plan(root, camera)
    write_calibration(root / "calibration.left.yaml", distortion=[-0.1, 0, 0, 0])
    cloud = ingested(plan(root, camera), "yard0")
    assert [len(project(cloud.xyz, one).points) > 350 for one in cloud.cameras] == [True, True]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"classes": {0: "ground", 7: "car"}}, r"yard0\.ply has ids .*42"),
        ({"features": ["red"]}, "has no feature red"),
        ({"features": ["label"]}, "has no feature label"),
        ({"scales": {"intensty": 2}}, "reads no intensty"),
        ({"ignore": [0, 7]}, "fewer than two classes"),
        ({"ignore": [0, 7, 42]}, "no labelled cloud"),
        ({"name": "s3dis", "features": []}, "features is for the folder presets"),
    ],
)
def test_bad_settings(root, dataset, message):
    with pytest.raises(InputError, match=message):
        plan(root, **dataset)


def test_class_weights_are_checked_once_the_classes_are_known(root):
    plan(root, {"loss": {"class_weights": [1, 2, 3]}})
    with pytest.raises((InputError, ValueError), match="2 weights for 3 classes"):
        plan(root, {"loss": {"class_weights": [1, 2]}})


def test_bad_folders(root):
    with pytest.raises(InputError, match="does not exist"):
        plan(root.with_name("mistyped"))
    write_cloud(root / "yard6.npy", yard(0, 40))
    write_cloud(root / "yard6.ply", yard(0, 40))
    with pytest.raises(InputError, match=r"both yard6\.npy and yard6\.ply"):
        plan(root)


@pytest.mark.parametrize(
    "text",
    [
        "0 ground\n7 car\n42 big tree",
        '\ufeffid,name\r\n\r\n0,ground\r\n7,car\r\n42,"big tree"\r\n',
        "# mine\nground\t0\ncar\t7\nbig tree\t42\n",
        "0.0;ground\n7.0;car\n42.0;big tree\n",
        "Survey of the yard\n0 ground\n7 car\n42 big tree",
        "- 0 ground\n- 7 car  # and vans\n- 42 big tree",
        "0: ground\n42: big tree\n7: car\n",
    ],
)
def test_class_lists(tmp_path, text):
    (tmp_path / "classes.txt").write_bytes(text.encode())
    assert read_class_list(tmp_path / "classes.txt").names == CLASSES


@pytest.mark.parametrize("text", ["", "0 ground\ncar", "0 ground\n0 car", "0\n7", "70000 car", "-1 a\n-2 b"])
def test_bad_class_lists(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(InputError, match=r"classes\.txt"):
        read_class_list(tmp_path / "classes.txt")


@pytest.mark.parametrize("title", ["", "Category\n", "Class names\n", "What we label:\n"])
def test_names_alone_count_from_zero(tmp_path, title):
    (tmp_path / "classes.txt").write_text(title + "ground\nbig tree\n4x4\n")
    assert read_class_list(tmp_path / "classes.txt").names == {0: "ground", 1: "big tree", 2: "4x4"}
