"""The ROS nodes, with their subscriptions, publishers, parameters and DDS set-up."""
