# Retrains the shipped model, from the output of `usv-derain prepare-data`.
model: view-gauge
start_from: scratch
steps: 8333
batch: 24
learning_rate: 3.0e-3
