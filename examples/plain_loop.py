"""A plain PyTorch loop over the cache. Run it in a working folder: `python plain_loop.py`."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

import feast
from feast.nn import SparseConv, mean_rows


class Network(nn.Module):
    def __init__(self, features: int, classes: int, width: int = 16) -> None:
        super().__init__()
        self.first, self.second = SparseConv(features + 1, width), SparseConv(width, width)
        self.head = nn.Linear(width, classes)

    def forward(self, batch: feast.Batch) -> torch.Tensor:
        # For spconv or MinkowskiEngine, `batch.coordinates` has each voxel's cloud and integer x, y, z.
        voxels = batch.levels[0]
        inputs = torch.cat([batch.xyz[:, 2:], batch.features], dim=1)
        rows = mean_rows(inputs, batch.point_to_voxel, len(voxels))
        return self.head(self.second(self.first(rows, voxels), voxels))[batch.point_to_voxel]


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    cache = feast.build_cache()  # as config.yaml says. `feast.open_cache()` only reads.
    train = DataLoader(feast.FrameDataset(cache, "train"), 2, shuffle=True, collate_fn=feast.collate)
    network = Network(train.dataset[0].features.shape[1], len(cache.classes)).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), lr=0.02)

    for _ in range(20):
        for batch in train:
            batch = batch.to(device)
            loss = functional.cross_entropy(network(batch), batch.classes, ignore_index=-1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    network.eval()
    right = labelled = 0
    with torch.no_grad():
        for batch in DataLoader(feast.FrameDataset(cache, "val"), collate_fn=feast.collate):
            predicted = network(batch.to(device)).argmax(dim=1).cpu()
            right += int((predicted == batch.classes).sum())
            labelled += int((batch.classes >= 0).sum())
    print(f"held-out accuracy: {right / labelled:.3f}")


if __name__ == "__main__":
    main()
