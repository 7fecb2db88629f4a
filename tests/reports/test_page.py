import io
import random
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from captioner.reports.captioned import CaptionedPicture
from captioner.reports.page import Report

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report of some entries. Any script error or request for another file fails the test."""
    faults = []

    def open_page(entries, report=None, **device):
        report = report or Report("Report")
        for entry in entries:
            report.add(entry)
        report.write(tmp_path / "report.html")
        address = (tmp_path / "report.html").as_uri()
        page = browser.new_page(offline=True, **device)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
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
        return CaptionedPicture(tmp_path / name, caption, words, probabilities or [0.5] * len(words), None, **fields)

    return make


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_sorting_and_searching(visit, entry):
    page = visit(
        [
            entry("10.png", "a dog", scores={"BLEU-4": 30, "CIDEr-D": 9}, references=["A brown Puppy."]),
            entry("2.png", "a cat", scores={"BLEU-4": 10, "CIDEr-D": 120}),
            entry("3.png", "a brown cat", scores={"BLEU-4": 20, "CIDEr-D": 80}),
            entry("4.png", "a cow", scores={"BLEU-4": 0, "CIDEr-D": float("nan")}),
        ]
    )
    assert texts(page, ".name") == ["10.png", "3.png", "2.png", "4.png"]
    assert texts(page, "article:first-child dd") == ["9.0", "30.0", "50.0"]
    assert texts(page, "li") == ["A brown Puppy."]
    assert not page.locator("#cap").count()
    for order, names in {"BLEU-4, best first": "10 3 2 4", "File name": "2 3 4 10"}.items():
        page.select_option("#order", label=order)
        assert texts(page, ".name") == [f"{name}.png" for name in names.split()]
    for query, names in {"CAT  brown": ["3.png"], "puppy": ["10.png"], "2.p": ["2.png"], ".*": []}.items():
        page.fill("#search", query)
        assert texts(page, ".name") == names
    assert texts(page, "#count") == ["0 of 4 images"]


def test_without_scores_or_attention(visit, entry, tmp_path, caplog):
    entries = [entry("x/a.png", "a big dog", [0.6] * 3), entry("y/a.png", "a cat", [0.9, 0.3]), entry("gone.png", "")]
    (tmp_path / "gone.png").unlink()
    page = visit(entries)
    assert texts(page, ".name") == ["gone.png", "y/a.png", "x/a.png"]
    assert texts(page, "dd") == ["0.0", "52.0", "60.0"]
    assert "could not be read" in texts(page, ".stage")[0] and "gone.png" in caplog.text
    assert tmp_path.name not in page.content()
    page.focus("#order")
    for readout in ["a · 90%", "cat · 30%", "a · 60%"]:
        page.keyboard.press("Tab")
        assert texts(page, ".readout:visible") == [readout]
    assert not page.locator("canvas:visible").count()


@pytest.mark.parametrize(("action", "size", "width"), [("hover", (600, 300), 1300), ("tap", (300, 500), 340)])
def test_a_word_shows_its_attention_on_the_object(visit, scene, centre, action, size, width):
    block = scene(size, cell=(1, 5), grid=(5, 8))
    attention = np.concatenate([block.attention[:, ::-1, ::-1], block.attention])
    block = replace(block, caption="a block", words=["a", "block"], probabilities=[0.1, 0.75], attention=attention)
    page = visit([block], viewport={"width": width, "height": 800}, has_touch=action == "tap")
    before = Image.open(io.BytesIO(page.locator(".photo").screenshot()))
    getattr(page.locator(".word").last, action)()
    after = Image.open(io.BytesIO(page.locator(".photo").screenshot()))
    assert texts(page, ".readout:visible") == ["block · 75%"]
    assert before.width / before.height == pytest.approx(size[0] / size[1], rel=0.02)
    assert centre(after, "R", "B") == pytest.approx(centre(before, "B", "R"), abs=3)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    getattr(page.locator("h1"), action)()
    assert not page.locator("canvas:visible, .readout:visible").count()


def test_the_keyboard_brings_the_photo_into_view(visit, entry):
    page = visit([entry(caption="dog")] * 6, viewport={"width": 360, "height": 640})
    page.locator(".word").last.focus()
    for index in (4, 3, 2):
        page.keyboard.press("Shift+Tab")
        toolbar, stage = page.locator(".toolbar").bounding_box(), page.locator(".stage").nth(index).bounding_box()
        assert toolbar["y"] + toolbar["height"] <= stage["y"] <= 640 - stage["height"]


def test_text_stays_text(visit, entry):
    text = "</script><!--<script> <b>bold</b> &amp; {{7*7}} \"'"
    marked_up = entry("a&lt;b #1.png", text, references=[text], scores={text: 1})
    chinese = replace(entry(caption="一只 猫"), caption="一只猫")
    page = visit([marked_up, chinese], Report(text, {text: text}))
    assert page.title() == text
    for selector in ("h1", ".summary dt", ".summary dd", "li", ".sorted dt"):
        assert texts(page, selector) == [text]
    assert texts(page, ".caption") == [text, "一只猫"]
    assert texts(page, ".name")[0] == "a&lt;b #1.png"
    assert not page.locator("b").count()


def test_the_cap_keeps_the_worst_and_the_best_and_cards_come_as_needed(visit, entry):
    dog, scores = entry(), random.Random(0).sample(range(1000), 1000)
    page = visit((replace(dog, scores={"CIDEr-D": score}) for score in scores), Report("Report", limit=70))
    assert "70 of the 1,000 images: the 35 worst and the 35 best by CIDEr-D" in page.inner_text("#cap")
    assert page.locator("article").count() < 70
    page.locator("article").last.scroll_into_view_if_needed()
    page.wait_for_selector("#more", state="hidden")
    assert list(map(float, texts(page, ".sorted dd"))) == [*range(35), *range(965, 1000)]


def test_an_empty_report(visit):
    assert texts(visit([]), "#count") == ["0 images"]


def test_memory_stops_growing_at_the_cap(scene):
    report, entry, used = Report("Report", limit=200), scene(), []
    tracemalloc.start()
    for _ in range(4):
        for _ in range(300):
            report.add(entry)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < 1.5 * used[0]
