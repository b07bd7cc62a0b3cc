"""Read and write bags, videos and image directories, without ROS."""
