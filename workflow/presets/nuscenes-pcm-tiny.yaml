# The same with PCM-Tiny.
extends: [nuscenes-pcm]
model: {name: pcm-tiny}
