"""Boxes, detections and the camera model."""
