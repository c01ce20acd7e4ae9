# What Pointcept's recipes for PTv3 share. docs/baselines.md lists what differs.
dataset: {images: false}
model: {name: ptv3}
augment: {jitter: 0.005, mix3d: 0.8}
train: {block_lr_scale: 0.1, batch_size: 6}  # each sample draws a partner, so batch and epochs are halved
