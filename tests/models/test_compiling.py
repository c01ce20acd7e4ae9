"""`torch.compile` on whole networks."""

import numpy as np
import pytest
import torch

import feast
from tests.tiny import build, new_model, settings, write_dataset


@pytest.mark.parametrize("model", ["feast-points", "spunet"])
def test_a_training_pass_is_one_graph_for_any_cloud(model, tmp_path):
    write_dataset(tmp_path / "raw")
    written = settings(tmp_path, preset=f"semantickitti-{model}", voxelize={"levels": 2})
    plan = build(written | {"model": {"size": "small"}})
    network, dataset, graphs, sizes = new_model(plan).train(), feast.FrameDataset(plan), [], set()
    torch.compiler.reset()
    compiled = torch.compile(
        network, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=True
    )
    for seed in range(3):
        random = np.random.default_rng(seed)
        batch = feast.collate([dataset.sample(one, random)[0] for one in plan.splits["train"][:2]])
        sizes.add(batch.levels[0].sizes)
        logits = [
            torch.manual_seed(0) and feast.Prediction.of(one(batch)).logits for one in (compiled, network)
        ]
        assert (logits[0].argmax(1) == logits[1].argmax(1)).float().mean() > 0.95
    assert (len(graphs), len(sizes)) == (1, 3)
