# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: haze-gauge
steps: 12608
batch: 72
learning_rate: 1.5e-3
weight_decay: 0.05
train_batch_norm: true
