import numpy as np
import pytest
import torch
import yaml
from torch.utils.data import DataLoader

import feast
from tests.tiny import settings, street


@pytest.fixture
def cache(work):
    written = settings(work, model={"camera": False}, cache={"root": "cache"}, dataset={"root": "raw"})
    (work / "config.yaml").write_text(yaml.safe_dump(written))
    return feast.build_cache()


def test_every_exported_name_exists():
    assert all(getattr(feast, name) for name in feast.__all__)


@pytest.mark.parametrize("inner", [".", "cache"])
def test_frames_open_by_id_from_any_folder(work, cache, monkeypatch, inner):
    monkeypatch.chdir("/")
    opened = feast.open_cache(work / inner)
    assert opened.splits["val"] == ["08/000000", "08/000001"] and list(opened) == cache.ids
    frame, (points, ids) = opened["08/000001"], street(801)
    np.testing.assert_array_equal(frame["points"], points[:, :3])
    np.testing.assert_array_equal(frame["classes"] == opened.classes.index("road"), ids == 40)
    with pytest.raises(feast.InputError, match="no frame 08/000009"):
        opened["08/000009"]


def test_a_folder_that_is_neither_is_refused(work):
    with pytest.raises(feast.InputError, match="Name a working folder"):
        feast.open_cache(work / "raw")


def test_a_batch_has_each_points_integer_voxel(cache):
    (batch,) = DataLoader(feast.FrameDataset(cache, "val"), batch_size=2, collate_fn=feast.collate)
    assert (
        batch.sizes == (len(street(800)[0]), len(street(801)[0])) and batch.coordinates.dtype == torch.int32
    )
    for cloud, (xyz, voxels) in enumerate(
        zip(batch.xyz.split(batch.sizes), batch.point_to_voxel.split(batch.sizes), strict=True)
    ):
        cells = (xyz // 0.5).int()
        assert (batch.coordinates[voxels, 0] == cloud).all()
        assert torch.equal(batch.coordinates[voxels, 1:], cells - cells.amin(dim=0))


def test_augmentation_follows_torchs_seed_and_differs_between_epochs(cache):
    dataset = feast.FrameDataset(cache)
    torch.manual_seed(0)
    first, second = dataset[0].xyz, dataset[0].xyz
    torch.manual_seed(0)
    assert torch.equal(dataset[0].xyz, first) and not np.array_equal(first, second)


def test_the_trainer_needs_no_snakemake_and_never_mixes_two_recipes(work, cache):
    summary = feast.train(feast.open_cache(train={"epochs": 2}), "mine", threads=1)
    assert feast.evaluate("mine")["miou"] == summary["epochs"][summary["kept_epoch"] - 1]["miou"]
    kept = (work / "mine/config.yaml").read_text()
    with pytest.raises(feast.InputError, match="holds a run of other settings"):
        feast.train(feast.open_cache(train={"epochs": 2, "lr": 0.1}), "mine", threads=1)
    assert (work / "mine/config.yaml").read_text() == kept
