# Point Cloud Mamba on FEAST-Mamba's recipe. The paper has no outdoor results.
extends: [parts/semantickitti]
model: {name: pcm, points: 65536}
train: {lr: 0.0005}
