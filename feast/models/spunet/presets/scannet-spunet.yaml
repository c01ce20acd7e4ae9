# SpUNet with Pointcept's recipe.
extends: [parts/rooms-spunet]
dataset: {name: scannet}
voxelize: {size: 0.02}
model: {position: []}
train: {epochs: 400, validate_every: 10, lr: 0.05, final_lr_share: 0.00001}
