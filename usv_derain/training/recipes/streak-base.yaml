model: streak-base
loss: {log-mse: 1, worst: 0.15}
steps: 5000
batch: 16
patch: 128
learning_rate: 2.0e-4
