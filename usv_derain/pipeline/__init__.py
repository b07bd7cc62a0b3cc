"""The per-camera pipeline: camera health, weather gate, restoration, detection and tracking."""
