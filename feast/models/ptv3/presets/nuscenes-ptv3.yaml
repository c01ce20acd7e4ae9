# Point Transformer V3 with Pointcept's recipe.
extends: [parts/nuscenes, parts/ptv3]
train: {warmup: 0.04}
