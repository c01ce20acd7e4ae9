# Name a preset, then override any of its keys. For SemanticKITTI:
#
#   preset: semantickitti-feast
#   dataset: {root: /data/kitti}
#   train: {lr: 0.002}
preset: demo
