"""Detect the damaged JPEG data that OpenCV decodes without an error."""

START_OF_IMAGE, START_OF_SCAN, END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
# A lost packet or disk sector is at least this long.
ZERO_RUN = bytes(256)


def is_damaged_jpeg(data: bytes) -> bool:
    """Return whether `data` is a JPEG that lacks its end marker, or part of whose scan is zeroed."""
    if not data.startswith(START_OF_IMAGE):
        return False
    scan_start = _find_scan(data)
    scan_end = data.find(END_OF_IMAGE, scan_start)
    if scan_start < 0 or scan_end < 0:
        return True
    if data.find(ZERO_RUN, scan_start, scan_end) < 0:
        return False
    # With optimised Huffman tables a flat area is coded as zeros too, and some cameras pad before the end marker.
    unpadded = data[:scan_end].rstrip(b"\0") + bytes(2) + END_OF_IMAGE
    return not (_decodes_without_warning(data) or _decodes_without_warning(unpadded))


def _find_scan(data: bytes) -> int:
    """Return the offset of the main image's first scan, skipping the leading segments, which may hold a thumbnail."""
    offset = len(START_OF_IMAGE)
    while data[offset : offset + 1] == b"\xff" and b"\xe0" <= data[offset + 1 : offset + 2] <= b"\xef":
        offset += 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    return data.find(START_OF_SCAN, offset)


def _decodes_without_warning(data: bytes) -> bool:
    import simplejpeg

    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_factor=8, strict=True)
    except ValueError:
        return False
    return True
