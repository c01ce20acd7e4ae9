# The same with PCM-Tiny.
extends: [folder-pcm]
model: {name: pcm-tiny}
