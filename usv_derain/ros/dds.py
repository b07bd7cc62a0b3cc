"""Fast DDS configuration for large frames. It has no effect with other middleware."""

import ctypes
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

PROFILE_PATH = Path(__file__).with_name("fastdds.xml")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
TRANSPORTS_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS"
MIN_RECEIVE_BUFFER_BYTES = 4 << 20

_NO_DATA_SHARING = "<data_sharing><kind>OFF</kind></data_sharing>"
_REALLOCATING_HISTORY = "<historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>"
_NON_BLOCKING = (
    "<publishMode><kind>ASYNCHRONOUS</kind></publishMode>"
    "<reliability><kind>RELIABLE</kind><max_blocking_time><sec>0</sec><nanosec>0</nanosec></max_blocking_time></reliability>"
)
_UDP_ONLY = "<unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>"
_LOOPBACK_ONLY = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"


def find_user_configuration() -> str | None:
    """Return the user's own profile or transport variable. Either takes precedence over the package's profile."""
    paths = [os.environ[name] for name in PROFILE_VARIABLES if os.environ.get(name)]
    paths += [name for name in ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml") if Path(name).exists()]
    if user_path := next((path for path in paths if not _is_package_profile(Path(path))), None):
        return f"the profile {user_path}"
    transports = os.environ.get(TRANSPORTS_VARIABLE)
    return f"{TRANSPORTS_VARIABLE}={transports}" if transports else None


def _is_package_profile(path: Path) -> bool:
    """An edited copy is the user's own."""
    return path.is_file() and path.read_bytes() in (PROFILE_PATH.read_bytes(), _render_profile().encode())


def _render_profile() -> str:
    text = PROFILE_PATH.read_text()
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":  # ROS restricts only the transport that it adds itself
        return text.replace("<type>UDPv4</type>", f"<type>UDPv4</type>{_LOOPBACK_ONLY}")
    return text


@contextmanager
def apply_large_frame_profile() -> Iterator[None]:
    """Must be entered before the first node is created."""
    if find_user_configuration():
        yield
        return
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write(_render_profile())
        file.flush()
        os.environ[get_profile_variable()] = file.name
        os.environ["RMW_FASTRTPS_USE_QOS_FROM_XML"] = "1"
        try:
            yield
        finally:
            os.environ[get_profile_variable()] = str(PROFILE_PATH)


def get_profile_variable() -> str:
    """Fast DDS 3 renamed both the variable and its library, and warns about the old variable."""
    directories = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    is_version_3 = any(any(Path(directory).glob("libfastdds[-.]*")) for directory in directories)
    return PROFILE_VARIABLES[is_version_3]


def get_receive_buffer_limit() -> int:
    path = Path("/proc/sys/net/core/rmem_max")
    return int(path.read_text()) if path.exists() else 0


def add_async_writer_profile(topic: str) -> None:
    """Publish `topic` asynchronously, so that a stalled subscriber cannot delay the detections."""
    qos = f"<qos>{_NON_BLOCKING}{_NO_DATA_SHARING}</qos>"
    _load_profile(f'<data_writer profile_name="{topic}">{qos}{_REALLOCATING_HISTORY}</data_writer>')


def add_udp_reader_profile(topic: str) -> None:
    """Receive `topic` over UDP: a best-effort publisher's default shared-memory segment is smaller than a frame."""
    if get_receive_buffer_limit() >= MIN_RECEIVE_BUFFER_BYTES:
        qos = f"<qos>{_NO_DATA_SHARING}</qos>"
        _load_profile(f'<data_reader profile_name="{topic}">{qos}{_UDP_ONLY}{_REALLOCATING_HISTORY}</data_reader>')


@cache
def _load_profile(profile: str) -> None:
    # Profiles are keyed by resolved topic name, and one depends on the camera's QoS. Both are known only after
    # Fast DDS has read its file. rclpy cannot add a profile, so this calls Fast DDS's C++ factory.
    library_match = re.search(r"/\S*/libfast(dds|rtps)[-.]\S*", Path("/proc/self/maps").read_text())
    if library_match is None or find_user_configuration():
        return
    try:
        library, factory = ctypes.CDLL(library_match[0]), "_ZN8eprosima7fastdds3dds24DomainParticipantFactory"
        get_instance = library[f"{factory}12get_instanceEv"]
        load_xml = library[f"{factory}24load_XML_profiles_stringEPKcm"]
    except (OSError, AttributeError) as error:
        log.warning("this Fast DDS version cannot load topic profiles, so large frames may be lost or late: %s", error)
        return
    get_instance.restype, load_xml.argtypes = ctypes.c_void_p, (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
    xml = f"<profiles>{profile}</profiles>".encode()
    if load_xml(get_instance(), xml, len(xml)):
        log.warning("Fast DDS rejected the profile %s", profile)
