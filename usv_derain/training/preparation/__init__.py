"""Preparation of the shipped models' training data."""
