# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: streak-base
steps: 45344
batch: 64
learning_rate: 8.0e-4
weight_decay: 0.05
train_batch_norm: true
patch: 160
loss: {log-mse: 1, worst: 0.1}
