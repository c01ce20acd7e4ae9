# Simulated streets and a model that trains on two cores in minutes. Nothing is downloaded.
dataset: {name: demo}
voxelize: {size: 0.2, levels: 4}
range_images: {height: 32, width: 512, up: 10, down: -25}
neighbors: {k: 8}
serialize: {starts: 2}
model: {name: feast, size: small, image_encoder: test_resnet, pretrained: false, image_stride: 4}
augment: {colour_jitter: 0.1}
train: {epochs: 6, lr: 0.008, image_lr_scale: 1}
