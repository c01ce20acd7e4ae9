# The same with PCM-Tiny.
extends: [shapenetpart-pcm]
model: {name: pcm-tiny}
