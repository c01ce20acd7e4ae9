# The same with PCM-Tiny.
extends: [scanobjectnn-pcm]
model: {name: pcm-tiny}
