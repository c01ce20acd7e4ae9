extends: [parts/auto]
model: {name: lean, scanned_levels: 0}  # a scan cost accuracy on unseen places
augment: {rotate: 1, scale: [0.75, 1.33], stretch: 2, wide_roofs: 0.2, sparsest: 0.25, slope: 0.4, low_noise: 0.25, drop_features: 0.25, gain: 1.5}
evaluate: {max_points: 1000000}
