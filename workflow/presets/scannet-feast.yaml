# FEAST-Mamba with colour, a virtual range image and posed frames.
extends: [parts/rooms-feast]
dataset: {name: scannet}
model: {image_resize: 0.3}
augment: {elastic: [[0.2, 0.4], [0.8, 1.6]]}
train: {epochs: 400, validate_every: 10, max_voxels: 102400}
