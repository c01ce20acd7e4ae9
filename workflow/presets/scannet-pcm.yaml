# Point Cloud Mamba on its S3DIS recipe. The paper has no ScanNet results.
extends: [parts/rooms-pcm]
dataset: {name: scannet}
train: {epochs: 600}
