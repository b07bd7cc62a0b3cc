"""Rendered weather and scenes."""
