# What Pointcept's recipes for SpUNet share. docs/baselines.md lists what differs.
dataset: {images: false}
model: {name: spunet}
loss: {lovasz: 0}
augment: {jitter: 0.005, mix3d: 0.8}
train: {batch_size: 6}  # each sample draws a partner, so batch and epochs are halved
