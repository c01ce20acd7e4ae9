# The quick model with a camera, for about 5 minutes on one fast CPU core. Not the paper's recipe.
extends: [semantickitti-feast-quick]
neighbors: {k: 8}
# With few places to learn from, the encoder's deep layers only help to tell the places apart.
model: {camera: true, image_maps: 1, relative_intensity: false}
augment:
  kerb: 0  # made-up points have no pixel, which would give them away
  paste: 0
  lasermix: 0
  sectormix: 0.5
  polarmix: 0.5
  polarmix_classes: [0, 1, 2, 3, 4, 5, 6, 7, 15, 17, 18]
  drop_images: 0.5
  image_crop: [1242, 256]
train: {image_lr_scale: 0, epochs: 16, max_steps: 768, validate_every: 16}
