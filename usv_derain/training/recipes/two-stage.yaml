# The paper's network and loss, with this package's data and optimiser.
model: two-stage
loss: {mse: 1, perceptual: 0.04, tv: 0.02}
steps: 5000
batch: 8
patch: 128
