import io
import itertools

import numpy as np
from PIL import Image

from calibration.report.floor_map import FloorMap
from edge.plans.image import inspect_image
from edge.plans.plan import Plan


def test_a_turned_photo_is_drawn_where_its_pixels_say():
    image, stream, exif = Image.new("L", (40, 80), 255), io.BytesIO(), Image.Exif()
    image.paste(0, (0, 0, 20, 20))
    exif[0x112] = 6  # shown turned clockwise, which takes that corner to the top right
    image.save(stream, "JPEG", exif=exif)
    plan = Plan(None, "1", stream.getvalue(), *inspect_image(stream.getvalue()), 0.5, (7, -3), 0.6)
    drawing = FloorMap(plan, plan.corners_m())
    drawing.figure.canvas.draw()
    pixels = np.asarray(drawing.figure.canvas.buffer_rgba())[::-1, :, 0]
    for pixel in itertools.product((10, 70), (10, 30)):
        column, row = drawing.axes.transData.transform(plan.to_m(*pixel)).astype(int)
        assert (pixels[row, column] < 160) == (pixel == (70, 10))


def test_a_tick_lies_where_the_picture_has_its_coordinate():
    drawing = FloorMap(None, np.array([[-7600.0, 4864750.0], [-7300.0, 4865000.0]]))
    pins = drawing.finish().pins
    to_m = drawing.axes.transAxes + drawing.axes.transData.inverted()
    assert {pin.kind for pin in pins} == {"x", "y"}
    for pin in pins:
        at_m = to_m.transform((pin.left, pin.bottom))["xy".index(pin.kind)]
        assert abs(at_m - float(pin.text)) < 0.01
