# The schedule and class weights are Pointcept's. docs/feast-mamba.md lists what differs.
dataset: {name: semantickitti}
voxelize: {size: 0.05}
range_images: {height: 64, width: 2048, up: 3, down: -25}
loss:
  class_weights: [3.16, 8.70, 7.83, 6.14, 6.32, 7.99, 8.97, 10.19, 1.62, 4.22, 1.94, 5.55, 2.02, 2.63, 1.32, 5.11, 2.55, 5.86, 7.39]
augment: {lasermix: 0.3, polarmix: 0.3, polarmix_classes: [0, 1, 2, 3, 4, 5, 6, 7]}
train: {epochs: 50, lr: 0.002, weight_decay: 0.005, batch_size: 8}
