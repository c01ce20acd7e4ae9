# The released S3DIS recipe
extends: [parts/pcm]
dataset: {images: false}
voxelize: {size: 0.04, levels: 1}
model: {points: 24576, normals: false}
loss: {label_smoothing: 0.2}
augment: {rotate: 1, jitter: 0.005, auto_contrast: 0.2, drop_colour: 0.2}
train: {warmup: 0.05, batch_size: 8, accumulate: 4}
