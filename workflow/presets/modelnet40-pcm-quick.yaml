# A narrow PCM-Tiny for an hour on one CPU core. Not the paper's recipe.
extends: [modelnet40-pcm-tiny]
model:
  size: medium
  ratios: [8, 2, 4, 2]  # the first stage reads all 1,024 points, and keeps 128
  drop_path: 0
  dropout: 0.2
loss: {label_smoothing: 0.1}
augment: {scale: [0.85, 1.18], shift: 0}
train:
  optimiser: muon
  lr: 0.004
  warmup: 0.05
  cosine_until: 1
  final_lr_share: 0.001
  clip_norm: 10
  epochs: 24
