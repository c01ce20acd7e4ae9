# The same with PCM-Tiny.
extends: [semantickitti-pcm]
model: {name: pcm-tiny}
