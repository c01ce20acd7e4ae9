# What `snakemake pretrain` puts on top of the config
dataset: {images: true, needs_labels: false}
image_features: {role: target}
# A sample is the part of a scan that the cameras see, which mixing would mostly cut away.
augment: {lasermix: 0, polarmix: 0, sectormix: 0, kerb: 0, paste: 0}
train: {init_from: null, resume_from: null}
