"""Training for every network the package ships."""
