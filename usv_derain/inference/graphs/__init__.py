"""Each network wrapped as a graph with uint8 BGR input, defined once for all backends."""
