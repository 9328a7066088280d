"""Reads an image's type, size and orientation from its headers, since devices have no Pillow."""

import re
import struct
import zlib
from typing import NamedTuple, Tuple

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
_MAX_CHUNKS = 100_000
_ORIENTATION_TAG = 0x112
_PGM_HEADER = re.compile(rb"P5" + rb"(?:\s|#[^\n]*\n)+(\d{1,9})" * 3 + rb"\s")
_MAX_PGM_HEADER_BYTES = 4096


class ImageInfo(NamedTuple):
    """The two fields of a `Plan` that follow from its image."""

    media_type: str
    size_px: Tuple[int, int]  # width and height, once the image is turned upright


class _Headers(NamedTuple):
    """What an image's headers say, before it is turned upright."""

    media_type: str
    width: int
    height: int
    orientation: int


def inspect_image(data: bytes) -> ImageInfo:
    """Refuses a damaged or oversized image. The caller must add the file's name to the error."""
    media_type, width, height, turn = _read_headers(data)
    _check_size(width, height)
    is_sideways = turn >= 5
    return ImageInfo(media_type, (height, width) if is_sideways else (width, height))


def pixel_count(data: bytes) -> int:
    """Works even if the image has too many pixels for a plan."""
    headers = _read_headers(data)
    return headers.width * headers.height


def orientation(data: bytes) -> int:
    """The EXIF orientation, which is 1 if upright. Everything that draws a plan must use this."""
    return _read_headers(data).orientation


def pgm_to_png(data: bytes) -> bytes:
    """Converts a binary PGM, which ROS's map savers write. Returns any other data unchanged."""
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
    """Encodes a [row, column] array of uint8."""
    header = struct.pack(">IIB4x", grey.shape[1], grey.shape[0], 8)
    rows = np.pad(grey, ((0, 0), (1, 0)))  # each row starts with its filter type, 0
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"the image is {width:,} by {height:,} pixels; a plan has from 1 to {MAX_SIDE_PX:,} "
            f"on a side, and at most {MAX_PIXELS:,} in all"
        )


def _read_headers(data: bytes) -> _Headers:
    if len(data) > MAX_IMAGE_BYTES:
        raise InputError(f"the image is over {MAX_IMAGE_BYTES >> 20} MiB")
    try:
        if data.startswith(_PNG_SIGNATURE):
            return _png_headers(data)
        if data.startswith(b"\xff\xd8"):
            return _jpeg_headers(data)
    except (struct.error, ValueError):
        raise InputError("the image is damaged or cut short") from None
    raise InputError("the image is neither a PNG nor a JPEG; export it as one")


def _png_headers(data: bytes) -> _Headers:
    at, turn, has_pixels = len(_PNG_SIGNATURE), 1, False
    for _ in range(_MAX_CHUNKS):
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if struct.unpack_from(">I", data, end)[0] != zlib.crc32(data[at + 4 : end]):
            break
        if kind == b"eXIf" and not has_pixels:
            turn = _exif_orientation(data[at + 8 : end])
        has_pixels |= kind == b"IDAT"
        if kind == b"IEND" and has_pixels and data[12:16] == b"IHDR":
            width, height = struct.unpack_from(">II", data, 16)
            return _Headers(PNG, width, height, turn)
        at = end + 4
    raise ValueError


def _jpeg_headers(data: bytes) -> _Headers:
    at, turn, size_px = 2, 0, None
    for _ in range(_MAX_CHUNKS):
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
            return _Headers(JPEG, *size_px, turn or 1)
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
