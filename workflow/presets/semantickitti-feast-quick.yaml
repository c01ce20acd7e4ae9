# The best points-only model that we found for 20 minutes on one fast CPU core. Not the paper's recipe.
extends: [parts/semantickitti]
voxelize: {size: 0.15}
model:
  name: lean
  size: small
  position: [z]
  distance: true
  columns: 0.25
  relative_intensity: true
  scanned_levels: null
  orders: [ray, ring]  # along these, the scans tell road from sidewalk better
  down: [[conv], [conv], [conv, scan], [conv, scan, conv], [conv, scan, conv]]
  up: [[conv], [conv], [scan, conv], [scan, conv]]
augment:
  thin_within: 12
  lasermix: 0.1
  polarmix: 0.1
  polarmix_classes: []
  sectormix: 0.8
  ground_classes: [8, 9, 10, 11, 16]  # road, parking, sidewalk, other-ground, terrain
  kerb: 0.4
  kerb_classes: [[8, 10], [9, 10]]
  paste: 24
  # Vehicles and people; fence, vegetation, trunk; twice, poles with their signs.
  paste_kinds: [[0], [1], [2], [3], [4], [5], [6], [7], [13], [14], [15], [17, 18], [17, 18]]
train:
  optimiser: muon
  lr: 0.008
  weight_decay: 0.05
  batch_size: 1
  epochs: 76
  max_steps: 3648  # 76 epochs of 48 scans; more scans take no longer
  validate_every: 76
  keep: last
