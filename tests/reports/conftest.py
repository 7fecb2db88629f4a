import numpy as np
import pytest
from PIL import ExifTags, Image

from captioner.reports.captioned import CaptionedPicture
from captioner.reports.page import Report


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report of some entries. Any script error or request for another file fails the test."""
    faults = []

    def open_page(entries, report=None, context=None, **device):
        report = report or Report("Report")
        for entry in entries:
            report.add(entry)
        report.write(tmp_path / "report.html")
        address = (tmp_path / "report.html").as_uri()
        page = (context or browser.new_context(offline=True, **device)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith((address, "blob:")) or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not faults


@pytest.fixture
def entry(tmp_path):
    def make(name="a.png", caption="a dog", probabilities=None, **fields):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (40, 2)).save(tmp_path / name)
        words = caption.split()
        probabilities, fields = probabilities or [0.5] * len(words), {"confidence": 0.5} | fields
        return CaptionedPicture(tmp_path / name, caption, words, probabilities, **fields)

    return make


@pytest.fixture
def scene(tmp_path):
    """Makes an entry whose one word attends to the grid cell that holds a blue block on a grey ground."""

    def make(size=(600, 300), cell=(1, 5), grid=(7, 7), sideways=False):
        width, height = size[0] / grid[1], size[1] / grid[0]
        box = [round(x) for x in (cell[1] * width, cell[0] * height, (cell[1] + 1) * width, (cell[0] + 1) * height)]
        picture = Image.new("RGB", size, (128, 128, 128))
        picture.paste((60, 135, 255), box)  # As light as the ground, so it vanishes once the photo turns grey.
        exif = Image.Exif()
        if sideways:
            picture = picture.transpose(Image.Transpose.ROTATE_90)
            exif[ExifTags.Base.Orientation] = 6
        picture.save(tmp_path / "scene.jpg", exif=exif, quality=95)
        attention = np.zeros((1, *grid), np.float32)
        attention[0, *cell] = 0.4
        return CaptionedPicture(tmp_path / "scene.jpg", "block", ["block"], [0.75], attention)

    return make


@pytest.fixture
def centre():
    """Finds the (x, y) centre of the pixels in which the first channel far exceeds the second."""

    def find(picture, more, less):
        excess = np.asarray(picture.getchannel(more), int) - np.asarray(picture.getchannel(less), int)
        rows, columns = np.nonzero(excess > 100)
        assert len(rows) > 20
        return columns.mean() + 0.5, rows.mean() + 0.5

    return find
