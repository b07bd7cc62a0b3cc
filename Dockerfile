# docker build -t usv_derain .
# docker run --rm --gpus all --network host --ipc host usv_derain image:=/camera/image_raw
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 python3-venv ros-${ROS_DISTRO}-vision-msgs \
    && rm -rf /var/lib/apt/lists/*

COPY . /src/usv_derain
RUN python3 -m venv /opt/usv && /opt/usv/bin/pip install --no-cache-dir /src/usv_derain
# ROS's setup script adds its own prefix to this.
ENV AMENT_PREFIX_PATH=/opt/usv

ENTRYPOINT ["/ros_entrypoint.sh", "ros2", "launch", "usv_derain", "perception.launch.py"]
