# The same with PCM-Tiny.
extends: [scannet-pcm]
model: {name: pcm-tiny}
