# A small SpUNet on the demo's simulated streets, without their images.
extends: [demo]
model: {name: spunet, size: small}
