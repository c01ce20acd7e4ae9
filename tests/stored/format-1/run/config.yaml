preset: semantickitti-feast-points
dataset:
  name: semantickitti
  root: raw
  splits:
    train:
    - '00'
    - '01'
    val:
    - 08/000000
    test: null
  partial: false
  images: true
  images_per_room: 8
  fold: null
  rescan: true
  classes: null
  ignore: []
  features: null
  kind: null
cache:
  root: cache
  frames_per_shard: 512
results:
  root: results
voxelize:
  size: 0.5
  levels: 1
range_images:
  height: 16
  width: 64
  up: 3.0
  down: -25.0
neighbors:
  k: 4
serialize:
  orders: null
  starts: 2
model:
  name: feast
  size: small
  widths:
  - 16
  camera: false
  range_image: false
  enhancement: true
  orders:
  - nearest
  - next_nearest
  - feature
  image_encoder: test_resnet
  pretrained: false
  image_resize: 1.0
  image_stride: 8
  drop_path: 0.1
loss:
  cross_entropy: 1.0
  lovasz: 1.0
  poly_focal: 0.0
  label_smoothing: 0.0
  class_weights:
  - 3.16
  - 8.7
  - 7.83
  - 6.14
  - 6.32
  - 7.99
  - 8.97
  - 10.19
  - 1.62
  - 4.22
  - 1.94
  - 5.55
  - 2.02
  - 2.63
  - 1.32
  - 5.11
  - 2.55
  - 5.86
  - 7.39
  orthogonal_range: 0.1
  orthogonal_points: 0.1
  orthogonal_absolute: 1.0
  orthogonal_squared: 1.0
augment:
  enabled: true
  views: 1
  rotate: 0.5
  mirror: 0.5
  scale:
  - 0.9
  - 1.1
  tilt: 0.0
  shift: 0.0
  scale_per_axis: false
  jitter: 0.0
  elastic: []
  drop_points: 0.0
  crop_share: 1.0
  mix3d: 0.0
  lasermix: 0.3
  polarmix: 0.3
  polarmix_classes:
  - 0
  - 1
  - 2
  - 3
  - 4
  - 5
  - 6
  - 7
  auto_contrast: 0.0
  colour_noise: 0.0
  drop_colour: 0.0
  drop_normals: 0.0
  image_scale:
  - 1.0
  - 1.0
  image_crop:
  - 480
  - 320
  image_flip: 0.5
  colour_jitter: 0.4
train:
  init_from: null
  epochs: 8
  lr: 0.01
  final_lr_share: 0.001
  image_lr_scale: 0.1
  weight_decay: 0.005
  warmup: 0.05
  clip_norm: 10.0
  batch_size: 1
  accumulate: 1
  voxel_budget: 220000
  max_points: 400000
  seed: 0
  validate_every: 8
  checkpoint_activations: false
  save_minutes: 10.0
  loader_workers: null
evaluate:
  max_points: 400000
  tta: false
ops:
  device: cpu
  processes: null
  backend: auto
  precision: auto
