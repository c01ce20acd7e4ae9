# Point Cloud Mamba, the released S3DIS recipe.
extends: [parts/rooms-pcm]
dataset: {name: s3dis}
train: {epochs: 3000, validate_every: 300}
