"""What a sample builds itself, against what the cache holds."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import feast
from feast.data.batch import map_tensors
from feast.ops.neighbours import descend_in_torch
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import voxelize
from tests.geometry.clouds import clouds
from tests.tiny import built, sample


def table_by_search(level):
    """Every pair of a cloud's voxels, compared."""
    table, cloud = np.full((len(level), 27), -1), np.repeat(np.arange(len(level.sizes)), level.sizes)
    steps = (level.cells - level.cells[:, None]).numpy()
    rows, others = np.nonzero((np.abs(steps) <= 1).all(axis=2) & (cloud == cloud[:, None]))
    table[rows, (steps[rows, others] + 1) @ [9, 3, 1]] = others
    return table


def test_a_training_batch_gets_its_finer_tables_on_the_device(folder):
    plan = built(folder, voxelize={"size": 1.0})
    dataset, random = feast.FrameDataset(plan), np.random.default_rng(0)
    batch = feast.collate([dataset.sample(one, random)[0] for one in plan.splits["train"][:3]])
    assert [len(level.adjacent) for level in batch.levels[:-1]] == [0, 0]
    for level in batch.to("cpu").levels + dataset[0].levels:
        np.testing.assert_array_equal(level.adjacent, table_by_search(level))


@given(clouds(), st.sampled_from([0.1, 2.0]))
def test_a_gpu_derives_the_tables_that_a_cpu_does(xyz, edge):
    voxels = voxelize(xyz, edge, 2)
    (fine, coarse), (expected, coarse_table) = voxels.levels, adjacency_tables(voxels)
    tensors = map(torch.from_numpy, (fine.cells, coarse.from_finer.astype(np.int64), coarse_table))
    torch.testing.assert_close(descend_in_torch(*tensors), torch.from_numpy(expected))


@pytest.mark.parametrize("augment", [{"jitter": 0.01}, {"lasermix": 0.5, "polarmix": 0.5}])
def test_a_recipe_that_always_rebuilds_caches_no_orders_and_evaluates_alike(folder, tmp_path, augment):
    own = built(folder, augment=augment, cache={"root": str(tmp_path / "own")})
    assert not {"serialize", "neighbors"} & {path.name for path in (tmp_path / "own").iterdir()}
    assert own.config.loader_stages == ["neighbors", "serialize"]
    tensors = [], []
    for plan, found in zip((own, built(folder)), tensors, strict=True):
        map_tensors(sample(plan, "08/000000"), found.append)
    torch.testing.assert_close(*tensors, rtol=0, atol=0)
