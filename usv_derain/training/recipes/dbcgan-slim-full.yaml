# Retrains the shipped model on a GPU, from the output of `usv-derain prepare-data`.
model: dbcgan-slim
steps: 20000
batch: 12
learning_rate: 6.0e-4
weight_decay: 0.05
train_batch_norm: true
patch: 192
patch_width: 256
loss: {smooth-l1: 1, perceptual: 0.001, ms-ssim: 0.2, adversarial: 0.005}
