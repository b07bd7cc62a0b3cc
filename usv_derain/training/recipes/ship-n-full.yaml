# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: ship-n
steps: 10004
batch: 72
learning_rate: 9.0e-4
weight_decay: 0.05
train_batch_norm: true
patch: 384
patch_width: 640
paste_share: 0.15
optimiser: adam
max_gradient_norm: 10
