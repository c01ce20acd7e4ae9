# The best points-only model that we found for 20 minutes on one CPU core. Not the paper's recipe.
extends: [parts/semantickitti]
voxelize: {size: 0.15}
model: {name: feast, size: small, camera: false, range_image: false, orders: [z], scanned_levels: 1, columns: 0.25}
augment: {lasermix: 0.2, polarmix: 0.8, polarmix_classes: [0, 1, 2, 3, 4, 5, 6, 7, 15, 17, 18]}
train:
  optimiser: muon
  lr: 0.008
  weight_decay: 0.05
  batch_size: 1
  epochs: 62
  max_steps: 2976  # 62 epochs of 48 scans; more scans take no longer
  validate_every: 62
  keep: last
