# Your own clouds, with settings that follow from the data. It takes about ten minutes on one CPU core.
dataset: {name: folder, images: false}
auto: {derive: everything}
