# FEAST-Mamba on the points alone.
extends: [s3dis-feast]
dataset: {images: false}
model: {camera: false, range_image: false}
