# Pointcept's indoor recipe for SpUNet
extends: [parts/spunet]
augment: {tilt: 2.8, drop_points: 0.2, elastic: [[0.2, 0.4], [0.8, 1.6]], auto_contrast: 0.2, colour_noise: 0.05}
train: {optimiser: sgd, weight_decay: 0.0001, max_voxels: 100000}
