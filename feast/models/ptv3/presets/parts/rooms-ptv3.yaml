# Pointcept's indoor recipe for PTv3
extends: [parts/ptv3]
voxelize: {size: 0.02}
model: {position: []}
augment: {tilt: 2.8, drop_points: 0.2, auto_contrast: 0.2, colour_noise: 0.05}
train: {lr: 0.006, final_lr_share: 0.0001, weight_decay: 0.05, checkpoint_activations: true}
