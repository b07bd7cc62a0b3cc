"""`usv-derain dataset`: pick the most instructive frames of recordings, and pre-label them."""
