# The quick model, and a head on DINOv2's cached features. Not the paper's recipe.
extends: [semantickitti-feast-quick]
image_features: {role: input}
