# A preset of your own. It lies in presets/ of the working folder, and config.yaml says `preset: my-recipe`.
extends: [demo]
model: {name: "my_model:TinyUNet", width: 24}
loss: {lovasz: 0, terms: [{name: "my_loss:Dice"}]}
train: {optimiser: muon}
