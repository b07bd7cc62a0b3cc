# The paper's recipe, for Rain14000. S is stated in the paper, F is a free choice.
model: two-stage
start_from: scratch
loss: {mse: 1, perceptual: 0.04, tv: 0.02} # S
optimiser: adam # S
learning_rate: 1.0e-3 # S
schedule: constant # F
batch: 64 # S
epochs: 100 # S
crops: 10 # S
patch: 128 # F
