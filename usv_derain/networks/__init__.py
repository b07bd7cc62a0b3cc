"""Network modules, their descriptors and weights files. Restorers map RGB in 0..1 to RGB in 0..1."""
