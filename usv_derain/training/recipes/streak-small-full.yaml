# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: streak-small
steps: 39308
batch: 96
learning_rate: 1.0e-3
weight_decay: 0.05
train_batch_norm: true
patch: 192
loss: {log-mse: 1, worst: 0.1}
int8: true
