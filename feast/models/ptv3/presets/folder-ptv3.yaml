# Point Transformer V3 on your own clouds.
extends: [parts/folder]
dataset: {images: false}
model: {name: ptv3, position: [z]}
augment: {jitter: 0.005}
train: {lr: 0.002, block_lr_scale: 0.1, max_gigabytes: 1.5}  # fits a machine of 8 GB; raise it on a larger one
