# A small Point Transformer V3 on the demo's simulated streets, without their images.
extends: [demo]
model: {name: ptv3, size: small, drop_path: 0}
train: {lr: 0.004}
