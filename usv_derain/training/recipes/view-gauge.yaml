model: view-gauge
steps: 1000
batch: 24
