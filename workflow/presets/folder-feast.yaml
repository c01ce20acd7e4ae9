# FEAST-Mamba on your own clouds. With calibrated images, set `model.camera: true`.
extends: [parts/folder]
range_images: {height: 128, width: 512, up: 90, down: -90}
serialize: {starts: 1}
model: {name: feast, camera: false}
train: {max_gigabytes: 1.5}  # fits a machine of 8 GB; raise it on a larger one
