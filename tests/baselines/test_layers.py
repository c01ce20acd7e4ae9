"""The layers that the baselines share."""

import pytest
import torch

from feast.nn.octants import WideConv
from feast.nn.voxel_inputs import VoxelInputs
from tests.baselines.clouds import cloud, dense_conv, random_batch


@pytest.mark.parametrize("counts", [(1,), (900, 2, 300)])
def test_the_wide_convolution_and_its_gradients_equal_a_dense_one(counts):
    torch.manual_seed(0)
    fine, coarse, _ = random_batch(*counts).levels
    conv, rows = WideConv(3, 5), torch.randn(len(fine), 3, requires_grad=True)
    ours, expected = conv(rows, fine, coarse), dense_conv(rows, conv.weight, fine)
    torch.testing.assert_close(ours, expected)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(out, [rows, conv.weight], upstream) for out in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_voxel_reads_the_mean_of_the_chosen_columns():
    batch = cloud([[-0.5, 0, 0.25], [-0.25, 0, 0.75], [3, 3, 3]])
    intensity = batch.features[:, 0]
    expected = torch.tensor([[0.5, intensity[:2].mean()], [3, intensity[2]]])
    torch.testing.assert_close(VoxelInputs(["z"], ["intensity"])(batch), expected)
    assert VoxelInputs([], ["intensity"], unread=["intensity"])(batch).tolist() == [[1], [1]]


def test_a_voxel_reads_its_distance_and_the_added_columns():
    batch = cloud([[3, 4, 0.5]])
    assert VoxelInputs([], [], distance=True, added=1)(batch).tolist() == [[5, batch.features.item()]]
