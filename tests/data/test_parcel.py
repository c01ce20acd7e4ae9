"""A batch's way from a loader process."""

import pickle

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.data.parcel import Parcel

DTYPES = st.sampled_from([torch.bool, torch.uint8, torch.int32, torch.int64, torch.bfloat16, torch.float32])


@given(st.lists(st.tuples(DTYPES, st.lists(st.integers(0, 5), max_size=3)), max_size=6))
def test_whatever_is_packed_arrives_in_one_buffer(kinds):
    tensors = [
        torch.randint(2, shape).to(dtype).permute(list(range(len(shape)))[::-1]) for dtype, shape in kinds
    ]
    content = {"tensors": tensors, "rows": np.arange(3), "ids": ["08/000000"]}
    found = pickle.loads(pickle.dumps(Parcel(content, pinned=False)))
    torch.testing.assert_close(found["tensors"], tensors, atol=0, rtol=0)
    assert found["ids"] == content["ids"] and list(found["rows"]) == [0, 1, 2]
    assert len({one.untyped_storage().data_ptr() for one in found["tensors"] if one.numel()}) <= 1


def test_a_network_may_change_one_tensor_after_it_has_used_another():
    first, second = pickle.loads(pickle.dumps(Parcel([torch.ones(3), torch.ones(3)], pinned=False)))
    weight = torch.ones(3, requires_grad=True)
    loss = (weight * first).sum()
    second.mul_(2)
    loss.backward()
    assert weight.grad.tolist() == [1, 1, 1]
