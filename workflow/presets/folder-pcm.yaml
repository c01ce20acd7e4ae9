# Point Cloud Mamba on your own clouds.
extends: [parts/folder]
dataset: {images: false}
voxelize: {levels: 1}
model: {name: pcm, points: 8192}
augment: {rotate: 1}
train: {lr: 0.002, batch_size: 2}
