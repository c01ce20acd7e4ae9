# For tens of clouds. With thousands, lower the epochs and raise the batch size.
dataset: {name: folder}
auto: {derive: voxels}
augment: {drop_features: 0.2}
train: {epochs: 50, lr: 0.004, weight_decay: 0.01, batch_size: 1, validate_every: 5}
