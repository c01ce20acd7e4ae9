# FEAST-Mamba with LiDAR, range image and six cameras.
extends: [parts/nuscenes]
serialize: {starts: 1}
model: {name: feast, drop_path: 0.3, image_resize: 0.4}
train: {block_lr_scale: 0.1}
