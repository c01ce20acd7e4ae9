# SpUNet with Pointcept's recipe.
extends: [parts/semantickitti, parts/spunet]
augment: {lasermix: 0, polarmix: 0}
train: {epochs: 25, warmup: 0.04}
