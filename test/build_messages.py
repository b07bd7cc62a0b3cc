"""Build vision_msgs and tf2_msgs, which have no wheels, into a virtual environment that holds the ROS wheels.

The definitions are the package's own copy; a test compares a type hash with the published one.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from usv_derain.messages.cdr import VISION_MSGS

PACKAGES = {"vision_msgs": VISION_MSGS, "tf2_msgs": {"TFMessage": ("geometry_msgs/TransformStamped[] transforms",)}}
MANIFEST = """<package format="3">
  <name>PACKAGE</name><version>4.1.0</version><description>For tests</description>
  <maintainer email="maintainers@usv-derain.example">usv_derain maintainers</maintainer><license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend><depend>std_msgs</depend><depend>geometry_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE = """cmake_minimum_required(VERSION 3.14)
project(PACKAGE)
foreach(dependency ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${dependency} REQUIRED)
endforeach()
file(GLOB definitions RELATIVE ${CMAKE_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(PACKAGE ${definitions} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def fix_include_paths(prefix):
    """The wheels' CMake files contain paths of the machine that built them."""
    for path in prefix.glob("share/*/cmake/*.cmake"):
        text = path.read_text()
        fixed_text = re.sub(r'/opt/[^;"\s]*numpy[^;"\s]*include', np.get_include(), text)
        fixed_text = re.sub(
            r'/opt/(python|_internal)/[^;"\s]*include[^;"\s]*', sysconfig.get_path("include"), fixed_text
        )
        if fixed_text != text:
            path.write_text(fixed_text)


def build_package(package, definitions):
    prefix = Path(sys.prefix)
    fix_include_paths(prefix)
    environment = os.environ | {"AMENT_PREFIX_PATH": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory)
        (source / "msg").mkdir()
        for name, fields in definitions.items():
            (source / f"msg/{name}.msg").write_text("\n".join(fields) + "\n")
        (source / "package.xml").write_text(MANIFEST.replace("PACKAGE", package))
        (source / "CMakeLists.txt").write_text(CMAKE.replace("PACKAGE", package))
        prefix_options = [f"-DCMAKE_{name}={prefix}" for name in ("PREFIX_PATH", "INSTALL_PREFIX")]
        for step in (
            ["-B", "build", f"-DPython3_EXECUTABLE={sys.executable}", "-Wno-dev", *prefix_options],
            ["--build", "build", "--parallel", "2"],
            ["--install", "build"],
        ):
            subprocess.run(["cmake", *step], cwd=source, env=environment, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    for package, definitions in PACKAGES.items():
        if not all(Path(sys.prefix, f"share/{package}/msg/{name}.msg").exists() for name in definitions):
            build_package(package, definitions)
