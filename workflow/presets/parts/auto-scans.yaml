# A small FEAST-Mamba with semantickitti-feast-quick's recipe, without what names a class
extends: [parts/auto]
model: {name: feast, orders: [z], scanned_levels: 1, pooling: max}
augment: {lasermix: 0.1, polarmix: 0.1, sectormix: 0.8, drop_features: 0.05}
