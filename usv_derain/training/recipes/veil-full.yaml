# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: veil
steps: 9400
batch: 48
learning_rate: 8.0e-4
weight_decay: 0.05
train_batch_norm: true
pair_share: 0.125
loss: {log-mse: 1, local: 0.5, gain: 0.03}
