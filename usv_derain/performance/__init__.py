"""The benchmark, its baseline and its node harness."""
