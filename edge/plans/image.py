"""What kind of image a plan is, and how large, from its headers alone."""

import re
import struct
import zlib
from typing import Tuple

import numpy as np

from edge.errors import InputError

PNG, JPEG = "image/png", "image/jpeg"
SUFFIXES = {PNG: ".png", JPEG: ".jpg"}
MAX_IMAGE_BYTES = 32 * 2**20
MAX_PIXELS = 50_000_000  # 200 MB once a phone has decoded it
MAX_SIDE_PX = 16_384

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_JPEG_MARKER = re.compile(rb"\xff{1,64}([^\xff])")
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)  # browsers decode no other kind
_JPEG_SCAN, _JPEG_EXIF = 0xDA, 0xE1
_MAX_PARTS = 100_000
_ORIENTATION_TAG = 0x112
_PGM_HEADER = re.compile(rb"P5" + rb"(?:\s|#[^\n]*\n)+(\d{1,9})" * 3 + rb"\s")
_MAX_PGM_HEADER_BYTES = 4096


def inspect_image(data: bytes) -> Tuple[str, Tuple[int, int]]:
    """The media type, and the width and height once any EXIF orientation is applied.

    Errors do not name the file, which only the caller knows.
    """
    media_type, (width, height), turn = _headers(data)
    _check_size(width, height)
    return media_type, (height, width) if turn >= 5 else (width, height)


def pixel_count(data: bytes) -> int:
    """Even of one that is over the limits."""
    width, height = _headers(data)[1]
    return width * height


def orientation(data: bytes) -> int:
    """EXIF's number, 1 if upright. Whatever draws a plan turns it by this alone."""
    return _headers(data)[2]


def for_browser(data: bytes) -> bytes:
    """A binary PGM, which ROS's map savers write, becomes a PNG. Anything else is unchanged."""
    header = _PGM_HEADER.match(data[:_MAX_PGM_HEADER_BYTES])
    if not header:
        return data
    width, height, white = map(int, header.groups())
    _check_size(width, height)
    if not 0 < white < 256 or len(data) - header.end() < width * height:
        raise InputError("the PGM image is cut short, or has more than 8 bits a pixel")
    grey = np.frombuffer(data, np.uint8, width * height, header.end()).reshape(height, width)
    return grey_png((np.arange(256) * 255 // white).clip(0, 255).astype(np.uint8)[grey])


def grey_png(grey: np.ndarray) -> bytes:
    """From [row, column] of uint8."""
    header = struct.pack(">IIB4x", grey.shape[1], grey.shape[0], 8)
    rows = np.pad(grey, ((0, 0), (1, 0)))  # each starts with its filter, which is none
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def _check_size(width: int, height: int) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_PX or (
        width * height > MAX_PIXELS
    ):
        raise InputError(
            f"the image is {width:,} by {height:,} pixels; a plan has from 1 to {MAX_SIDE_PX:,} "
            f"on a side, and at most {MAX_PIXELS:,} in all"
        )


def _headers(data: bytes) -> Tuple[str, Tuple[int, int], int]:
    if len(data) > MAX_IMAGE_BYTES:
        raise InputError(f"the image is over {MAX_IMAGE_BYTES >> 20} MiB")
    try:
        if data.startswith(_PNG_SIGNATURE):
            return (PNG, *_png_headers(data))
        if data.startswith(b"\xff\xd8"):
            return (JPEG, *_jpeg_headers(data))
    except (struct.error, ValueError):
        raise InputError("the image is damaged or cut short") from None
    raise InputError("the image is neither a PNG nor a JPEG; export it as one")


def _png_headers(data: bytes) -> Tuple[Tuple[int, int], int]:
    at, turn, has_pixels = len(_PNG_SIGNATURE), 1, False
    for _ in range(_MAX_PARTS):
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if struct.unpack_from(">I", data, end)[0] != zlib.crc32(data[at + 4 : end]):
            break
        if kind == b"eXIf" and not has_pixels:
            turn = _exif_orientation(data[at + 8 : end])
        has_pixels |= kind == b"IDAT"
        if kind == b"IEND" and has_pixels and data[12:16] == b"IHDR":
            return struct.unpack_from(">II", data, 16), turn
        at = end + 4
    raise ValueError


def _jpeg_headers(data: bytes) -> Tuple[Tuple[int, int], int]:
    at, turn, size_px = 2, 0, None
    for _ in range(_MAX_PARTS):
        marker = _JPEG_MARKER.match(data, at)
        if not marker:
            break
        kind, at = ord(marker.group(1)), marker.end()
        body = data[at + 2 : at + struct.unpack_from(">H", data, at)[0]]
        if kind == _JPEG_EXIF and body.startswith(b"Exif\0\0"):
            turn = turn or _exif_orientation(body[6:])
        elif kind in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", body, 1)
            size_px = width, height
        elif kind == _JPEG_SCAN and size_px and data.find(b"\xff\xd9", at) > 0:
            return size_px, turn or 1
        at += 2 + len(body)
    raise ValueError


def _exif_orientation(tiff: bytes) -> int:
    """Damaged EXIF counts as upright, as in a browser."""
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (first,) = struct.unpack_from(order + "I", tiff, 4)
        for entry in range(struct.unpack_from(order + "H", tiff, first)[0]):
            tag, _, _, value = struct.unpack_from(order + "HHIH", tiff, first + 2 + 12 * entry)
            if tag == _ORIENTATION_TAG and 1 <= value <= 8:
                return value
    except struct.error:
        pass
    return 1
