# SpUNet with Pointcept's recipe.
extends: [parts/rooms-spunet]
dataset: {name: s3dis}
voxelize: {size: 0.05}
model: {normals: false}
train: {epochs: 1500, validate_every: 100, lr: 0.1, warmup: 0, final_lr_share: 0, max_points: 1200000}
evaluate: {max_points: 1200000}
