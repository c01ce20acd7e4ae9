extends: [parts/auto]
model: {name: pcm-tiny, refit: true}
loss: {lovasz: 0, label_smoothing: 0.1}
augment: {scale: [0.85, 1.18], scale_per_axis: true, drop_features: 0.25}
