model: veil
loss: {log-mse: 1, local: 0.5, gain: 0.03}
steps: 5000
batch: 16
learning_rate: 4.0e-4
