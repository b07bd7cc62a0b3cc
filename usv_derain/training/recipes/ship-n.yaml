model: ship-n
steps: 5000
batch: 8
patch: 320
learning_rate: 3.0e-4
class_learning_rate: 3.0e-3
rehearsal: 6
# A few hundred images cannot improve the backbone, and training it makes the detector forget.
freeze: [model.0]
