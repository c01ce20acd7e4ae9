# SpUNet on your own clouds.
extends: [parts/folder]
dataset: {images: false}
model: {name: spunet, position: [z]}
augment: {jitter: 0.005}
train: {lr: 0.002, max_gigabytes: 1.5}  # fits a machine of 8 GB; raise it on a larger one
