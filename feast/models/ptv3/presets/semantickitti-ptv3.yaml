# Point Transformer V3 with Pointcept's recipe for nuScenes, since it has none for SemanticKITTI.
extends: [parts/semantickitti, parts/ptv3]
augment: {lasermix: 0, polarmix: 0}
train: {epochs: 25, warmup: 0.04}
