# What folder-auto's recipes share. feast/config/auto adds what depends on the data.
train: {optimiser: muon, lr: 0.008, weight_decay: 0.05, keep: last}
