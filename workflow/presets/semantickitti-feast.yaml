# FEAST-Mamba with LiDAR, range image and camera.
extends: [parts/semantickitti]
serialize: {starts: 2}
model: {name: feast, drop_path: 0.3}
augment: {views: 2, image_crop: [480, 320]}
