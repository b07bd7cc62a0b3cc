"""Disable the network access of Ultralytics and OpenVINO. Must be imported before them."""

import os

os.environ.setdefault("YOLO_OFFLINE", "true")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
