"""Frames that hold only some of their file's points."""

import numpy as np
import pytest

from feast.view.coordinates import file_coordinates
from feast.view.subject import Subject
from tests.datasets.writers.solids import solid, write_object, write_solids
from tests.intake.clouds import UTM, tile, write_las
from tests.tiny import build


def one_tile(root):
    write_las(root / "tile.laz", tile(0))
    return ["tile/train", "tile/val"]


def objects(root):
    write_solids(root, count=2)
    xyz = solid("rod", np.random.default_rng(0), 5000) + UTM
    xyz[:3] = np.nan
    write_object(root / "rod/dense.ply", xyz)
    write_object(root / "rod/gaps.ply", xyz[:100])
    return ["rod/dense", "rod/gaps"]


@pytest.mark.parametrize("write", [one_tile, objects])
def test_each_point_gets_its_own_coordinates_from_the_file(tmp_path, write):
    frame_ids = write(tmp_path / "raw")
    plan = build(
        {
            "preset": "folder-auto",
            "dataset": {"root": tmp_path / "raw"},
            "cache": {"root": tmp_path / "cache"},
        }
    )
    for frame_id in frame_ids:
        subject = Subject(plan.store.frame(frame_id), plan.dataset, ["ingest"])
        found = file_coordinates(subject, plan.store.shard_of(frame_id))
        assert found.meaning.startswith("As in")
        np.testing.assert_allclose(found.xyz, subject.xyz + subject.cloud.origin, rtol=0, atol=1e-3)
