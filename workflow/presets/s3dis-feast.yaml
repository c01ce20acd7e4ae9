# FEAST-Mamba with colour and a virtual range image. With 2D-3D-S images, set `model.camera: true`.
extends: [parts/rooms-feast]
dataset: {name: s3dis}
model: {camera: false, image_resize: 0.4}
augment: {crop_share: 0.6}
train: {epochs: 1500, validate_every: 100, max_voxels: 204800, max_points: 1200000}
evaluate: {max_points: 1200000}
