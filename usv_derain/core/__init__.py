"""Errors, frames, settings and atomic file output."""
