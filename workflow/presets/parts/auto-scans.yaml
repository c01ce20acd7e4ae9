# semantickitti-feast-quick, without what names a class
extends: [parts/auto]
model:
  name: feast
  camera: false
  range_image: false
  orders: [z]
  scanned_levels: 1
  pooling: max
  position: [z]
  relative_intensity: true
augment: {lasermix: 0.1, polarmix: 0.1, sectormix: 0.8, drop_features: 0.05}
