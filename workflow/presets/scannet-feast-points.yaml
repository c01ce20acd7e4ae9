# FEAST-Mamba on the points alone.
extends: [scannet-feast]
dataset: {images: false}
model: {camera: false, range_image: false}
