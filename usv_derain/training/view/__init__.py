"""The training task and the rendered scenes of `view-gauge`."""
