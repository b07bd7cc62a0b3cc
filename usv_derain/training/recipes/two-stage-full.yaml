# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: two-stage
steps: 20000
batch: 24
learning_rate: 1.0e-3
weight_decay: 0.05
train_batch_norm: true
patch: 128
loss: {mse: 1, perceptual: 0.04, tv: 0.02}
