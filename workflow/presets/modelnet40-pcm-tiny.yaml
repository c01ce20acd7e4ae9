# The same with PCM-Tiny.
extends: [modelnet40-pcm]
model: {name: pcm-tiny}
