# SpUNet with Pointcept's recipe.
extends: [parts/nuscenes, parts/spunet]
augment: {mix3d: 0}
train: {epochs: 50, batch_size: 12, warmup: 0.04}  # it does not mix, so nothing is halved
