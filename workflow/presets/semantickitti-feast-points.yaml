# FEAST-Mamba on the points alone.
extends: [semantickitti-feast]
model: {camera: false, range_image: false}
