"""Decode ROS image messages and image files to BGR, and encode JPEG.

cv_bridge is not used: the builds in Humble and Jazzy crash under NumPy 2, it lacks several
camera encodings, and bags must be readable without ROS. The tests compare against it.
"""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, TiffImagePlugin, WebPImagePlugin
from PIL.Image import DecompressionBombError

from usv_derain.core.errors import FrameError
from usv_derain.core.frames import MAX_SIDE, Bgr, check_size
from usv_derain.messages.jpeg_damage import is_damaged_jpeg

BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
# The layouts that exist at both 8 and 16 bits: (samples per pixel, OpenCV conversion code).
_BASE_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    **{name: (1, code) for name, code in BAYER_CONVERSIONS.items()},
}
# Encoding name: (bytes per sample, samples per pixel in the first plane, OpenCV conversion code).
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{bits}": (bits // 8, *layout) for name, layout in _BASE_LAYOUTS.items() for bits in (8, 16)},
    "8uc1": (1, 1, cv2.COLOR_GRAY2BGR),
    "8uc3": (1, 3, None),
    "8uc4": (1, 4, cv2.COLOR_BGRA2BGR),
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": (1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2BGR_NV21),
    "nv24": (1, 1, cv2.COLOR_YUV2BGR_YUY2),
}
# Used directly, because Ultralytics patches `PIL.Image.open` to install a plug-in on failure.
IMAGE_FILE_CLASSES = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    TiffImagePlugin.TiffImageFile,
    PpmImagePlugin.PpmImageFile,
    WebPImagePlugin.WebPImageFile,
)
# Drivers pad their buffers a little. From this ratio on, the encoding or the size is wrong.
MAX_BUFFER_RATIO = 1.3
DEPTH_ENCODINGS = ("16uc1", "32fc1", "compresseddepth")
JPEG_FORMAT = "bgr8; jpeg compressed bgr8"


class DepthImageError(FrameError):
    """The topic carries depth images, so none of its frames is usable."""


def decode_message(message: Any) -> Bgr:
    """Decode a sensor_msgs `Image` or `CompressedImage`, from rclpy or from a bag."""
    if hasattr(message, "format"):
        return decode_compressed(message.data, message.format)
    return decode_raw(
        message.data, message.encoding, message.width, message.height, message.step, bool(message.is_bigendian)
    )


def decode_raw(data: Any, encoding: str, width: int, height: int, step: int, big_endian: bool = False) -> Bgr:
    _reject_depth_encoding(encoding)
    name = encoding.lower()
    if name not in ENCODINGS:
        raise FrameError(f"unsupported encoding {encoding!r}")
    check_size(width, height)
    sample_bytes, channels, code = ENCODINGS[name]
    row_bytes = width * channels * sample_bytes
    half_height_chroma = name in ("nv12", "nv21")
    half_width_chroma = channels == 2 or half_height_chroma
    if (width % 2 and half_width_chroma) or (height % 2 and half_height_chroma):
        raise FrameError(f"a {encoding} frame cannot have the odd size {width}x{height}")
    if step < row_bytes:
        raise FrameError(f"step {step} is too small for {width} pixels of {encoding}")
    # Row alignment pads by less than 256 bytes, and to a multiple of a power of two.
    if (
        (row_bytes, step) in ((width, 3 * width), (3 * width, 4 * width))
        and (step - row_bytes >= 256 or step % 32)
        and width >= 16
    ):
        raise FrameError(f"step {step} is {step // width} bytes per pixel, which contradicts the encoding {encoding}")
    chroma_rows = {"nv12": height // 2, "nv21": height // 2, "nv24": 2 * height}.get(name, 0)
    row_count = height + chroma_rows
    buffer = np.frombuffer(data, np.uint8)
    byte_count = row_count * step
    if len(buffer) < byte_count:
        raise FrameError(f"truncated frame: {len(buffer)} bytes, but {width}x{height} {encoding} needs {byte_count}")
    if len(buffer) >= MAX_BUFFER_RATIO * byte_count:
        raise FrameError(f"the frame has {len(buffer)} bytes, but {width}x{height} {encoding} has only {byte_count}")
    plane = buffer[:byte_count].reshape(row_count, step)
    if name == "nv24":
        # OpenCV has no 4:4:4 video-range conversion, so each pixel becomes a YUYV pair.
        luma, chroma = plane[:height, :width], plane[height:].reshape(height, -1)[:, : 2 * width]
        yuyv = np.stack([luma.repeat(2, 1), chroma], 2)
        return np.ascontiguousarray(_convert_to_bgr(yuyv, code)[:, ::2])
    pixels: Any = np.ascontiguousarray(plane[:, :row_bytes])
    if sample_bytes == 2:
        pixels = pixels.view(">u2" if big_endian else "<u2").astype(np.uint16)
    return _convert_to_bgr(pixels.reshape(row_count, width, channels), code)


def decode_compressed(data: Any, format_name: str) -> Bgr:
    _reject_depth_encoding(format_name)
    bayer_code = next((code for name, code in BAYER_CONVERSIONS.items() if format_name.startswith(name)), None)
    pixels = _decompress_image(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels.ndim == 2:
        return _convert_to_bgr(pixels, cv2.COLOR_GRAY2BGR if bayer_code is None else bayer_code)
    # Some publishers pass RGB to the encoder unconverted, and declare that in `format_name`.
    return _convert_to_bgr(pixels, cv2.COLOR_RGB2BGR if "compressed rgb" in format_name else None)


def decode_image_file(data: bytes) -> Bgr:
    """Decode the bytes of an image file, and apply its EXIF orientation."""
    return _decompress_image(data, cv2.IMREAD_COLOR)


def read_image(path: Path) -> Bgr:
    try:
        return decode_image_file(path.read_bytes())
    except (FrameError, OSError) as error:
        raise FrameError(f"{path}: {error}") from None


def read_alpha(path: Path) -> Any:
    """Return the opacity in 0..1 of a readable image file, or None if it has no alpha channel."""
    pixels = _decompress_image(path.read_bytes(), cv2.IMREAD_UNCHANGED)
    return pixels[..., 3] / np.iinfo(pixels.dtype).max if pixels.shape[2:] == (4,) else None


def encode_jpeg(bgr: Bgr, quality: int = 90) -> Bgr:
    return np.asarray(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], np.uint8).ravel()


def _reject_depth_encoding(encoding: str) -> None:
    if any(name in encoding.lower() for name in DEPTH_ENCODINGS):
        raise DepthImageError(f"{encoding!r} is a depth image, not a colour or mono camera image")


def _read_header_size(data: Any) -> tuple[int, int]:
    for file_class in IMAGE_FILE_CLASSES:
        try:
            return file_class(io.BytesIO(data)).size
        except DecompressionBombError:
            raise FrameError(f"the image header declares a size above the limit of {MAX_SIDE}x{MAX_SIDE}") from None
        except (SyntaxError, OSError, ValueError):
            continue
    raise FrameError("not a JPEG, PNG or other supported image format")


def _decompress_image(data: Any, flags: int) -> Any:
    # Check the header first, so that a small file that declares a huge image allocates no memory.
    data = bytes(data)
    check_size(*_read_header_size(data))
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None or pixels.dtype.kind != "u" or is_damaged_jpeg(data):
        raise FrameError("the image is truncated or damaged")
    return pixels


def _convert_to_bgr(pixels: Any, code: int | None) -> Bgr:
    pixels = pixels if code is None else cv2.cvtColor(pixels, code)
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / 65535)
