# The paper's recipe, for NH-HAZE and NH-HAZE2. S is stated in the paper, I is inferred
# from the works it builds on, F is a free choice.
model: dbcgan
start_from: scratch
loss: {smooth-l1: 1, perceptual: 0.001, ms-ssim: 0.2, adversarial: 0.005} # weights S, their order I
optimiser: adam # I
learning_rate: 1.0e-4 # I
schedule: constant # F
patch: 256 # I
batch: 4 # F
steps: 100000 # F
