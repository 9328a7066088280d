import io
import itertools

import numpy as np
from PIL import Image

from calibration.report.floor_map import FloorMap, report_style
from edge.plans.image import inspect_image
from edge.plans.plan import Plan


def test_a_turned_photo_is_drawn_where_its_pixels_say():
    image, stream, exif = Image.new("L", (40, 80), 255), io.BytesIO(), Image.Exif()
    image.paste(0, (0, 0, 20, 20))
    exif[0x112] = 6  # shown turned clockwise, which takes that corner to the top right
    image.save(stream, "JPEG", exif=exif)
    plan = Plan(None, "1", stream.getvalue(), *inspect_image(stream.getvalue()), 0.5, (7, -3), 0.6)
    drawing = FloorMap(plan, plan.corners_m())
    drawing.finish().canvas.draw()
    pixels = np.asarray(drawing.figure.canvas.buffer_rgba())[::-1, :, 0]
    for pixel in itertools.product((10, 70), (10, 30)):
        column, row = drawing.axes.transData.transform(plan.to_m(*pixel)).astype(int)
        assert (pixels[row, column] < 160) == (pixel == (70, 10))


def test_crowded_labels_do_not_overlap():
    spots_m = np.random.default_rng(0).normal(0, 3, (20, 2))
    with report_style():
        drawing = FloorMap(None, np.array([[-15, -15], [15, 15]]))
        for number, spot_m in enumerate(spots_m):
            drawing.label(f"$\\AP$ {number}", *spot_m)
        drawing.finish().canvas.draw()
        boxes = [text.get_window_extent() for text in drawing.axes.texts]
    assert len(boxes) >= 12
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
