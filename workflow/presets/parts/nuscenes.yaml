# PTv3's recipe. It pairs up a batch's scenes; each of ours draws a partner, so batch and epochs are halved.
dataset: {name: nuscenes}
voxelize: {size: 0.05}
range_images: {height: 32, width: 1024, up: 10, down: -30}
augment: {jitter: 0.005, mix3d: 0.8}
train: {epochs: 25, lr: 0.002, weight_decay: 0.005, batch_size: 6}
