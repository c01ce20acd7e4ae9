# FEAST-Mamba on the points alone.
extends: [nuscenes-feast]
model: {camera: false, range_image: false}
