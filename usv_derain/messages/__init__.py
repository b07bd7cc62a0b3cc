"""ROS message formats and topic names, with no dependency on ROS."""
