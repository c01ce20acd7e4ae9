# Point Transformer V3 with Pointcept's recipe.
extends: [parts/rooms-ptv3]
dataset: {name: scannet}
augment: {elastic: [[0.2, 0.4], [0.8, 1.6]]}
train: {epochs: 400, validate_every: 10, max_voxels: 102400}
