# Name a preset, then override any of its keys. For your own labelled clouds:
#
#   preset: folder-auto
#   dataset: {root: my-clouds, classes: {2: ground, 6: building}}
#
# For SemanticKITTI:
#
#   preset: semantickitti-feast
#   dataset: {root: /data/kitti}
#   train: {lr: 0.002}
preset: demo
