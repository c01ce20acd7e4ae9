# PTv3's indoor recipe. It pairs up a batch's scenes; each of ours draws a partner, so batch and epochs are halved.
voxelize: {size: 0.02}
range_images: {height: 256, width: 512, up: 90, down: -90}
serialize: {starts: 1}
model: {name: feast, drop_path: 0.3}
augment: {tilt: 2.8, jitter: 0.005, drop_points: 0.2, mix3d: 0.8, auto_contrast: 0.2, colour_noise: 0.05}
train:
  lr: 0.006
  block_lr_scale: 0.1
  final_lr_share: 0.0001
  weight_decay: 0.05
  batch_size: 6
  checkpoint_activations: true
