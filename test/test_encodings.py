import io
import struct
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import render_clear

from usv_derain.core.errors import FrameError
from usv_derain.messages.encodings import (
    ENCODINGS,
    JPEG_FORMAT,
    decode_compressed,
    decode_image_file,
    decode_raw,
    encode_jpeg,
)

B, G, R = ORANGE = (30, 120, 220)
# The same colour in BT.601 video range, computed from the standard's matrix.
Y, U, V = 136, 74, 179
BAYER_PATTERNS = {"rggb": (R, G, G, B), "bggr": (B, G, G, R), "gbrg": (G, B, R, G), "grbg": (G, R, B, G)}
EIGHT_BIT_ROWS = {
    "bgr8": [[B, G, R] * 8],
    "rgb8": [[R, G, B] * 8],
    "bgra8": [[B, G, R, 9] * 8],
    "rgba8": [[R, G, B, 9] * 8],
    **{f"bayer_{name}8": [list(cell[:2]) * 4, list(cell[2:]) * 4] for name, cell in BAYER_PATTERNS.items()},
}
ROWS = {name: rows * (8 // len(rows)) for name, rows in EIGHT_BIT_ROWS.items()} | {
    "8UC3": [[B, G, R] * 8] * 8,
    **{name: [[U, Y, V, Y] * 4] * 8 for name in ("yuv422", "uyvy")},
    **{name: [[Y, U, Y, V] * 4] * 8 for name in ("yuv422_yuy2", "yuyv")},
    "nv12": [[Y] * 8] * 8 + [[U, V] * 4] * 4,
    "nv21": [[Y] * 8] * 8 + [[V, U] * 4] * 4,
}


def pad_rows(rows, padding):
    return np.pad(np.ascontiguousarray(rows).view(np.uint8), ((0, 0), (0, padding)), constant_values=255)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", ROWS)
def test_each_encoding_decodes_to_the_expected_color(encoding, padding):
    rows = pad_rows(np.array(ROWS[encoding], np.uint8), padding)
    bgr = decode_raw(rows.tobytes(), encoding, 8, 8, rows.shape[1])
    assert bgr.shape == (8, 8, 3) and np.abs(bgr.astype(int) - ORANGE).max() <= 2


def test_nv24_has_full_size_chroma():
    bgr = decode_raw(bytes([Y] * 4 + [U, V, 128, 128] * 2), "nv24", 2, 2, 2).astype(int)
    assert np.abs(bgr - [[ORANGE, (140, 140, 140)]] * 2).max() <= 2


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("encoding", EIGHT_BIT_ROWS)
def test_16_bit_encodings_decode_in_either_byte_order(encoding, order):
    rows = pad_rows((np.array(ROWS[encoding]) * 257 + 100).astype(f"{order}u2"), 3)
    bgr = decode_raw(rows.tobytes(), encoding[:-1] + "16", 8, 8, rows.shape[1], order == ">")
    assert (bgr == ORANGE).all()


@pytest.mark.parametrize("encoding", [*EIGHT_BIT_ROWS, "mono8", "mono16", "rgb16", "bgra16", "yuv422"])
def test_conversions_equal_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge", reason="cv_bridge has no wheel").CvBridge()
    from sensor_msgs.msg import Image as ImageMessage

    sample_bytes, channels, _ = ENCODINGS[encoding]
    message = ImageMessage(height=10, width=12, encoding=encoding, step=12 * sample_bytes * channels)
    message.data = np.random.default_rng(0).bytes(10 * message.step)
    assert np.array_equal(
        decode_raw(message.data, encoding, 12, 10, message.step), bridge.imgmsg_to_cv2(message, "bgr8")
    )


@pytest.mark.parametrize("format_name", ["jpeg", "jpg", "", "rgb8; jpeg compressed bgr8", JPEG_FORMAT])
def test_jpeg_decodes_with_each_format_name(format_name):
    bgr = decode_compressed(encode_jpeg(np.full((16, 16, 3), ORANGE, np.uint8)), format_name)
    assert np.abs(bgr.astype(int) - ORANGE).max() <= 2


def test_compressed_bayer_image_is_demosaiced():
    png = cv2.imencode(".png", np.array(ROWS["bayer_grbg8"], np.uint8))[1]
    assert (decode_compressed(png, "bayer_grbg8; png compressed ") == ORANGE).all()


@pytest.mark.parametrize("name", ["16UC1", "32FC1", "16UC1; compressedDepth png"])
def test_depth_image_error_names_the_encoding(name):
    for decode in (lambda: decode_raw(bytes(64), name, 2, 2, 8), lambda: decode_compressed(b"", name)):
        with pytest.raises(FrameError, match=f"{name}.*depth"):
            decode()


@pytest.mark.parametrize("side", [9000, 60000])
def test_jpeg_with_oversized_header_is_rejected_before_allocation(side):
    jpeg = bytearray(encode_jpeg(np.zeros((16, 16, 3), np.uint8)))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    tracemalloc.start()
    with pytest.raises(FrameError, match="limit of 8192"):
        decode_compressed(bytes(jpeg), "jpeg")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5e6


def test_truncated_jpeg_is_rejected():
    jpeg = encode_jpeg(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    with pytest.raises(FrameError, match="truncated"):
        decode_compressed(jpeg[: len(jpeg) * 2 // 3], "jpeg")


def test_image_files_are_exif_rotated_and_converted_to_8_bit_bgr():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20), (R, G, B)).save(file, "JPEG", exif=exif)
    assert decode_image_file(file.getvalue()).shape == (40, 20, 3)
    for pixels, expected_color in (
        (np.full((4, 4), 77, np.uint8), (77, 77, 77)),
        (np.full((4, 4, 4), (*ORANGE, 255), np.uint8), ORANGE),
        (np.full((4, 4, 3), ORANGE, np.uint16) * 257, ORANGE),
    ):
        assert (decode_image_file(cv2.imencode(".png", pixels)[1].tobytes()) == expected_color).all()


@given(st.sampled_from(list(ENCODINGS)), st.integers(0, 6), st.integers(0, 6), st.integers(0, 50), st.integers(0, 900))
def test_any_raw_message_decodes_or_is_rejected(encoding, width, height, step, length):
    try:
        bgr = decode_raw(bytes(length), encoding, width, height, step)
    except FrameError:
        return
    assert bgr.shape == (height, width, 3) and bgr.dtype == np.uint8


@given(st.sampled_from([".jpg", ".png"]), st.integers(0, 600), st.binary(min_size=1, max_size=8))
def test_any_corrupt_image_decodes_or_is_rejected(suffix, offset, corrupt_bytes):
    data = bytearray(cv2.imencode(suffix, np.arange(768, dtype=np.uint8).reshape(16, 16, 3))[1])
    data[offset : offset + len(corrupt_bytes)] = corrupt_bytes
    try:
        bgr = decode_compressed(bytes(data), "")
    except FrameError:
        return
    assert bgr.ndim == 3 and bgr.shape[2] == 3 and bgr.dtype == np.uint8


@pytest.mark.parametrize(
    ("encoding", "step", "byte_count"),
    [
        ("mono8", 640, 3 * 640 * 360),
        ("mono8", 3 * 640, 3 * 640 * 360),
        ("bgr8", 4 * 640, 4 * 640 * 360),
        ("bayer_rggb8", 640, 2 * 640 * 360),
    ],
)
def test_data_that_contradicts_its_encoding_is_refused(encoding, step, byte_count):
    with pytest.raises(FrameError, match=encoding):
        decode_raw(bytes(byte_count), encoding, 640, 360, step)


def test_aligned_rows_and_a_padded_buffer_are_accepted():
    assert decode_raw(bytes(768 * 368 + 4096), "mono8", 640, 360, 768).shape == (360, 640, 3)
    assert decode_raw(bytes(256 * 64), "bgr8", 64, 64, 256).shape == (64, 64, 3)


@pytest.mark.parametrize("options", [(), (cv2.IMWRITE_JPEG_OPTIMIZE, 1), (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)])
@pytest.mark.parametrize(("start", "end"), [(0.5, 1), (0.3, 0.8), (0.6, 0.7)])
def test_a_partly_zeroed_jpeg_is_refused(options, start, end):
    data = cv2.imencode(".jpg", render_clear(), options)[1].ravel().copy()
    data[int(start * len(data)) : int(end * len(data)) - 2] = 0
    with pytest.raises(FrameError, match="damaged"):
        decode_compressed(data, "jpeg")


def test_zeros_that_code_a_flat_area_or_pad_a_jpeg_are_accepted():
    frame = np.pad(render_clear()[:40], ((0, 2000), (0, 0), (0, 0)))
    flat = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_OPTIMIZE, 1))[1].tobytes()
    plain = cv2.imencode(".jpg", frame)[1].tobytes()
    assert bytes(256) in flat
    for data in (flat, plain + bytes(999), plain[:-2] + bytes(999) + plain[-2:]):
        assert decode_compressed(data, "jpeg").shape == frame.shape
