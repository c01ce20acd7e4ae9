# What the released Point Cloud Mamba's recipes share
model: {name: pcm}
loss: {lovasz: 0}
augment: {rotate: 0, mirror: 0, scale_per_axis: true}
train:
  lr: 0.0001
  first_lr_share: 0.01
  final_lr_share: 0.1
  warmup: 0.02
  weight_decay: 0.05
  batch_size: 32
  validate_every: 25
