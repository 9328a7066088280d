import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from calibration.simulated_office import DemoSite, write_labelled_log
from tests.support import need
from tests.wifiloc.page.browser.screen import (
    CORNERS_M,
    CORNERS_S,
    M_PER_PX,
    MARK_M,
    SIZE_PX,
    Screen,
)


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=["desktop", "phone"])
def screen(request, browser):
    screen = Screen(browser, request.param)
    yield screen
    assert screen.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    screen.page.unroute_all(behavior="ignoreErrors")
    screen.page.context.close()
    assert not screen.errors
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in screen.requests)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("inputs"), DemoSite()
    image = Image.new("RGB", SIZE_PX, "white")
    column, row = round(MARK_M[0] / M_PER_PX), SIZE_PX[1] - round(MARK_M[1] / M_PER_PX)
    ImageDraw.Draw(image).rectangle([column - 6, row - 6, column + 5, row + 5], "magenta")
    image.save(folder / "plan.png")
    # The same plan as a camera held sideways stores it.
    exif = Image.Exif()
    exif[0x112] = 6
    image.rotate(90, expand=True).save(folder / "photo.jpg", exif=exif, quality=100, subsampling=0)
    times_s = np.arange(0, CORNERS_S[-1] + 1, 0.2).round(1).tolist()
    path_m = np.column_stack([np.interp(times_s, CORNERS_S, axis) for axis in CORNERS_M.T])
    scans = (site.scan(time_s, xy_m, 1) for time_s, xy_m in zip(times_s, path_m))
    write_labelled_log(folder / "first.csv", scans)
    write_labelled_log(folder / "second.csv", site.walk())
    return folder
