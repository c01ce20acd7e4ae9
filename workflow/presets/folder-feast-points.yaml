# FEAST-Mamba on the points alone.
extends: [folder-feast]
dataset: {images: false}
model: {range_image: false}
