"""Decodes and shrinks a plan's image, and makes textures of plans and surveyed areas."""

import io
import math
import tempfile
from typing import Callable, List, NamedTuple

import numpy as np
from kivy.core.image.img_sdl2 import ImageLoaderSDL2
from kivy.graphics.texture import Texture

from android_bridge.app.geometry import area_mask, corners
from edge.errors import InputError
from edge.plans.image import MAX_IMAGE_BYTES, MAX_SIDE_PX, inspect_image, orientation, pixel_count
from edge.plans.plan import Plan

_LAYOUTS = {3: "rgb", 4: "rgba"}  # by the number of channels
_TILE_PX = 1024  # a plan may be larger than a GPU's largest texture; mipmaps need a power of two
_MAX_PIXELS = 20_000_000  # of a new plan, whose textures then take about 100 MB
_MAX_DECODED_PIXELS = 80_000_000  # A1 at 300 dpi has 70 million, which take 280 MB


class Picture(NamedTuple):
    """A texture, and where it lies on the floor."""

    texture: Texture
    corners_m: np.ndarray  # [4, 2]


def upright_pixels(image: bytes) -> np.ndarray:
    """Returns [row, column, RGB or RGBA], turned by the EXIF orientation as a browser would."""
    try:
        loader = ImageLoaderSDL2("plan", rawdata=io.BytesIO(image), inline=True, nocache=True)
    except Exception:  # Kivy raises nothing narrower
        raise InputError("the image cannot be decoded; export it again") from None
    decoded = loader._data[0]
    rows = np.frombuffer(decoded.data, np.uint8).reshape(decoded.height, -1)
    pixels = rows[:, : decoded.width * len(decoded.fmt)].reshape(decoded.height, decoded.width, -1)
    exif = orientation(image)
    if exif >= 5:
        pixels = pixels.swapaxes(0, 1)
    if exif in (3, 4, 7, 8):
        pixels = np.flipud(pixels)
    return np.fliplr(pixels) if exif in (2, 3, 6, 7) else pixels


def draft_plan(copy_to: Callable[[str], object], folder: str) -> Plan:
    """Returns the chosen picture, shrunk if need be, as an unnamed plan of 1 m per pixel."""
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        copy_to(file.name)
        image = file.read(MAX_IMAGE_BYTES + 1)
        if len(image) > MAX_IMAGE_BYTES:
            raise InputError(f"the picture is over {MAX_IMAGE_BYTES >> 20} MiB; save it as a JPEG")
        if pixel_count(image) > _MAX_DECODED_PIXELS:
            raise InputError("the picture has too many pixels; export it at a lower resolution")
        pixels = upright_pixels(image)
        height, width = pixels.shape[:2]
        excess = max(math.sqrt(height * width / _MAX_PIXELS), max(height, width) / MAX_SIDE_PX)
        if 1 < excess <= min(height, width):
            pixels = _shrunk(pixels, math.ceil(excess))
            height, width, channels = pixels.shape
            kind = "jpg" if image.startswith(b"\xff") else "png"
            layout = _LAYOUTS[channels]
            ImageLoaderSDL2.save(file.name, width, height, layout, pixels.tobytes(), False, kind)
            with open(file.name, "rb") as smaller:
                image = smaller.read()
    return Plan(None, None, image, *inspect_image(image), 1.0)


def _shrunk(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Averages blocks of pixels, so that thin walls stay visible."""
    height, width = (side // factor for side in pixels.shape[:2])
    if width > 4:
        width -= width % 4  # SDL expects each row to be a multiple of four bytes
    small = np.empty((height, width, pixels.shape[2]), np.uint8)
    for row in range(height):  # a row at a time, to spare the phone's memory
        band = pixels[row * factor : (row + 1) * factor, : width * factor].sum(0, np.uint32)
        small[row] = sum(band[at::factor] for at in range(factor)) // factor**2
    return small


def plan_pictures(plan: Plan) -> List[Picture]:
    pixels, tiles = upright_pixels(plan.image), []
    for top in range(0, pixels.shape[0], _TILE_PX):
        for left in range(0, pixels.shape[1], _TILE_PX):
            tile = pixels[top : top + _TILE_PX, left : left + _TILE_PX]
            height, width = tile.shape[:2]
            padded = np.pad(tile, ((0, _TILE_PX - height), (0, _TILE_PX - width), (0, 0)), "edge")
            corners_px = corners((left, top), (left + width, top + height))
            texture = _texture(padded, mipmap=True).get_region(0, 0, width, height)
            tiles.append(Picture(texture, np.column_stack(plan.to_m(*corners_px.T))))
    return tiles


def area_picture(xy_m: np.ndarray) -> Picture:
    """Returns a picture that is white around these places, and transparent elsewhere."""
    mask, corners_m = area_mask(xy_m)
    pixels = np.full((*mask.shape, 4), 255, np.uint8)
    pixels[~mask, 3] = 0
    return Picture(_texture(pixels), corners_m)


def _texture(pixels: np.ndarray, mipmap: bool = False) -> Texture:
    height, width, channels = pixels.shape
    layout = _LAYOUTS[channels]
    texture = Texture.create((width, height), layout, mipmap=mipmap)
    texture.blit_buffer(pixels.tobytes(), colorfmt=layout)
    if mipmap:
        texture.min_filter = "linear_mipmap_linear"
    return texture
