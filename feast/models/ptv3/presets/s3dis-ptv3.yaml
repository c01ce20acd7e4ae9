# Point Transformer V3 with Pointcept's recipe.
extends: [parts/rooms-ptv3]
dataset: {name: s3dis}
augment: {crop_share: 0.6}
train: {epochs: 1500, validate_every: 100, max_voxels: 204800, max_points: 1200000}
evaluate: {max_points: 1200000}
