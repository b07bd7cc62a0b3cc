import os
import sys
from collections.abc import Sequence
from glob import glob
from importlib.util import find_spec

from setuptools import find_packages, setup

NAME = "usv_derain"
NODES = ("perception_node", "restore_node", "detect_node", "player_node")

# `test/run --oldest` tests the lower bounds and `test/run --newest` the upper ones. Libraries that link against NumPy
# start at their first NumPy 2 build, so that Ubuntu's older copies cannot satisfy them under --system-site-packages.
REQUIREMENTS = [
    "av>=14.1,<20",
    "jinja2>=3.1,<4",
    "lap>=0.5.12,<0.6",
    "lz4>=4.3,<5",
    "matplotlib>=3.9,<4",
    "mcap>=1.2.1,<2",
    "numpy>=1.24,<3",
    "onnx>=1.17,<2",
    "opencv-python>=4.10.0.84,<6",
    "openvino>=2025.0,<2027",
    "packaging>=24.2",  # for setuptools 77 or later, which torch requires; Ubuntu's copy is older
    "pillow>=10.1,<14",
    "pydantic>=2.5,<3",
    "pyyaml>=6,<7",
    "rich>=13.7,<16",
    "rosbags>=0.11.11,<0.12",
    "safetensors>=0.4.5,<1",
    "scikit-image>=0.24,<0.27",
    "scipy>=1.13,<2",
    "simdkalman>=1.0.4,<2",
    "simplejpeg>=1.7.6,<2",
    "torch>=2.5.0a0,<2.15",  # NVIDIA's Jetson builds have pre-release version numbers
    "torchvision>=0.20.0a0,<0.30",
    "ultralytics>=8.4.190,<8.5",
    "zstandard>=0.22,<1",
]
EXTRAS = {
    "cluster": ["dask[distributed]>=2024.8,<2028"],
    "onnx": ["onnxruntime>=1.19,<2"],
    "test": ["faster-coco-eval>=1.6,<2", "hypothesis>=6.100,<7", "pytest>=8,<10"],
    "train": ["huggingface-hub>=0.26,<3", "pytorch-msssim>=1,<2", "tensorboard>=2.18,<3"],
}


def get_node_interpreter() -> str:
    """Return the shebang for colcon's scripts: the build's interpreter if it has the libraries, or the active one."""
    if find_spec("ultralytics"):
        return sys.executable
    return f"{os.environ['VIRTUAL_ENV']}/bin/python3" if "VIRTUAL_ENV" in os.environ else "/usr/bin/env python3"


data_files: list[tuple[str, Sequence[str]]] = [
    ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
    (f"share/{NAME}", ["package.xml"]),
    (f"share/{NAME}/launch", glob("launch/*.launch.py")),
    (f"share/{NAME}/config", [*glob("config/*"), f"{NAME}/ros/fastdds.xml"]),
]
# ROS looks for executables in lib/usv_derain. colcon installs the entry points there; pip installs them in bin.
if {"bdist_wheel", "editable_wheel"} & set(sys.argv):
    data_files.append((f"lib/{NAME}", glob("resource/libexec/*")))

setup(
    name=NAME,
    version="0.1.0",
    description="Rain and haze removal and ship detection for unmanned surface vessels",
    license="AGPL-3.0-only",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        "": ["weights/*.safetensors", "*.yaml", "recipes/*.yaml", "*.tsv.xz", "*.xml", "*.jinja", "py.typed"]
    },
    data_files=data_files,
    install_requires=REQUIREMENTS,
    extras_require=EXTRAS,
    entry_points={
        "console_scripts": [
            f"usv-derain = {NAME}.cli.main:main",
            *(f"{node} = {NAME}.ros.{node}:main" for node in NODES),
        ]
    },
    options={"build_scripts": {"executable": get_node_interpreter()}},
    zip_safe=False,
)
