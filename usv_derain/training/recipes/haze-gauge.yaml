model: haze-gauge
steps: 3000
batch: 32
learning_rate: 2.0e-3
