# The paper's loss, with this package's data and optimiser.
model: dbcgan-slim
loss: {smooth-l1: 1, perceptual: 0.001, ms-ssim: 0.2, adversarial: 0.005}
steps: 5000
batch: 4
patch: 192
