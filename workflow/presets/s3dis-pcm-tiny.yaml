# The same with PCM-Tiny.
extends: [s3dis-pcm]
model: {name: pcm-tiny}
