# The quick model, and a head on DINOv2's cached features, in the same time. Not the paper's recipe.
extends: [semantickitti-feast-quick]
image_features: {role: input}
train: {epochs: 50, max_steps: 2400}  # fewer steps pay for encoding 58 images and for the head
