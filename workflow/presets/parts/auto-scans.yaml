# semantickitti-feast-quick, without what names a class
extends: [parts/auto, parts/lean-scans]
augment: {lasermix: 0.1, polarmix: 0.1, sectormix: 0.8, drop_features: 0.05}
