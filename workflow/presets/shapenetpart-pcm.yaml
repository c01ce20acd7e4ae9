# Point Cloud Mamba, part segmentation.
extends: [parts/pcm]
dataset: {name: shapenetpart}
model: {points: 2048, refit: true}
loss: {cross_entropy: 0, poly_focal: 1}
augment: {scale: [0.8, 1.2], jitter: 0.001, drop_normals: 0.2}
train: {epochs: 300, warmup: 0.0167, lr_drops: [0.7, 0.9], final_lr_share: 0.25, clip_norm: 1}
evaluate: {tta: true, smallest_part: 10}
