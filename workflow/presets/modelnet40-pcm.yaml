# Point Cloud Mamba, shape classification.
extends: [parts/pcm]
dataset: {name: modelnet40}
model: {height: false}
loss: {label_smoothing: 0.205}  # 0.2 on the 39 other classes
augment: {scale: [0.667, 1.5], shift: 0.2}
train: {epochs: 250, cosine_until: 0.8, clip_norm: 1}
