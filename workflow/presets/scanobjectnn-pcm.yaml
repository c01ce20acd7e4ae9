# Point Cloud Mamba, classification of real objects (PB_T50_RS).
extends: [parts/pcm]
dataset: {name: scanobjectnn}
model: {refit: true}
loss: {label_smoothing: 0.321}  # 0.3 on the 14 other classes
augment: {rotate: 1, farthest: 1200}
train: {epochs: 250, cosine_until: 0.8}
