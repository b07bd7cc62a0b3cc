"""The implementations of `process`, `demo`, `export` and `doctor`."""
