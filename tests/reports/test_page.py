import io
import random
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from captioner import ImageError
from captioner.reports.captioned import CaptionedPicture
from captioner.reports.page import MAX_NAMED, Report


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def photo_is_in_view(page, index):
    toolbar, stage = page.locator(".toolbar").bounding_box(), page.locator(".stage").nth(index).bounding_box()
    return toolbar["y"] + toolbar["height"] <= stage["y"] <= page.viewport_size["height"] - stage["height"]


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
    entries = [
        entry("x/a.png", "a big dog", [0.1] * 3, confidence=0.6),
        entry("y/a.png", "a cat", [0.9, 0.3], confidence=0.2),
        entry("gone.png", "", confidence=0),
    ]
    (tmp_path / "gone.png").unlink()
    page = visit(entries)
    assert texts(page, ".name") == ["gone.png", "y/a.png", "x/a.png"]
    assert texts(page, "dd") == ["0.0", "20.0", "60.0"]
    assert "could not be read" in texts(page, ".stage")[0] and "gone.png" in caplog.text
    assert tmp_path.name not in page.content()
    page.locator(".edit").first.focus()
    for readouts in [["a · 90%"], ["cat · 30%"], [], ["a · 10%"]]:  # The third stop is the Edit button.
        page.keyboard.press("Tab")
        assert texts(page, ".readout:visible") == readouts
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
        page.keyboard.press("Shift+Tab")  # To the card's Edit button.
        page.keyboard.press("Shift+Tab")
        assert photo_is_in_view(page, index)


def test_a_tap_brings_the_photo_into_view(visit, entry):
    page = visit([entry(caption="dog")] * 6, viewport={"width": 360, "height": 640}, has_touch=True)
    word = page.locator(".word").nth(2)
    page.evaluate("y => scrollTo(0, y)", word.bounding_box()["y"] - 160)
    assert not photo_is_in_view(page, 2)
    word.tap()
    assert photo_is_in_view(page, 2) and texts(page, ".readout:visible") == ["dog · 50%"]


def test_a_search_matches_whole_words_and_marks_them(visit, entry):
    page = visit(
        [
            entry("1.png", "A red Car, parked."),
            entry("scarf.png", "a man carrying a bag"),
            entry("car_2.png", "a ﬁne cafe\u0301", references=["Two cars"]),
            replace(entry("4.png", "一 只 小 猫 在 car"), caption="一只小猫在car"),
        ]
    )
    for query, names, marked in [
        ("car", ["1.png", "4.png", "car_2.png"], ["Car", "car", "car"]),
        ("man car*", ["scarf.png"], ["man", "carrying"]),
        ("café fine", ["car_2.png"], ["cafe\u0301", "ﬁne"]),
        ("小猫", ["4.png"], ["小猫"]),
        ("ca", [], []),
    ]:
        page.fill("#search", query)
        assert texts(page, ".name") == names
        assert page.evaluate("[...CSS.highlights.get('match')].map(String)") == marked
        assert page.is_visible("#nothing") == (not names)


def test_back_restores_the_search_the_order_and_their_cards(visit, entry):
    page = visit([entry("1.png", "a cat", confidence=0.1), entry("2.png", "a cat"), entry("3.png", "a dog")])
    page.fill("#search", "cat")
    page.select_option("#order", label="Confidence, best first")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#search"), page.input_value("#order")) == ("cat", "Confidence, best first")
    assert texts(page, ".name") == ["2.png", "1.png"]


def test_printing_gives_every_photo(visit, entry):
    entries = [entry(f"{number}.png") for number in range(60)]
    for number, each in enumerate(entries):
        Image.new("RGB", (40, 2), (4 * number,) * 3).save(each.image)
    page = visit(entries)
    assert page.locator("article").count() < 60
    assert len(re.findall(rb"/Subtype /Image\s+/Width 320\b", page.pdf())) == 60


def test_words_are_shown_within_the_exact_caption(visit, entry):
    written = {
        "A dog's ball, (red) — “big”.": ["A", "dog's", "ball,", "(red)", "—", "“big”."],
        "猫猫 猫猫 and 2 cats。": ["猫", "猫", "猫", "猫", "and", "2", "cats。"],
        "แมวนั่ง บนโต๊ะ": ["แ", "ม", "ว", "นั่", "ง", "บ", "น", "โ", "ต๊", "ะ"],
        "un chat\u00a0!": ["un", "chat", "!"],
        "קופסת Coca Cola": ["קופסת", "Coca", "Cola"],
    }
    page = visit(replace(entry(caption=" ".join(words)), caption=text) for text, words in written.items())
    assert page.locator(".caption").all_inner_texts() == list(written)
    assert texts(page, ".word") == [word for words in written.values() for word in words]
    hebrew, coca, cola = (page.locator(".word").nth(index).bounding_box()["x"] for index in (-3, -2, -1))
    assert coca < cola < hebrew


def test_a_caption_without_probabilities_comes_last_and_claims_no_confidence(visit, entry):
    page = visit([CaptionedPicture(entry("1.png").image, "Rex, asleep."), entry("2.png", confidence=0.9)])
    assert texts(page, ".caption") == ["a dog", "Rex, asleep."]
    assert texts(page, "dd") == ["90.0"] and texts(page, ".word") == ["a", "dog"]


def test_the_page_explains_what_it_shows(visit, entry, scene):
    assert texts(visit([entry()]), "#help h2") == ["Confidence", "Words", "Correcting"]
    page = visit([scene()], Report("Report", {"BLEU-4": "30.0 [29.0, 31.0]"}))
    assert texts(page, "#help h2") == ["Confidence", "Words", "Colours", "Scores and intervals", "Correcting"]
    assert not page.locator("#missing").count()


def test_missing_pictures_are_named_without_their_paths(visit, entry, tmp_path):
    report, broken = Report("Report", root=tmp_path), tmp_path / "x/<b>.png"
    report.interrupted = True
    report.leave_out(broken, ImageError(f"{broken}: damaged picture"))
    for number in range(MAX_NAMED + 2):
        report.leave_out(tmp_path / f"x/{number}.png", "trained on")
    page = visit([entry("x/a.png")], report)
    assert "stopped early" in page.inner_text("#missing") and "103 of 104" in page.inner_text("#missing")
    assert texts(page, "#missing summary") == ["102 × trained on", "1 × damaged picture"]
    many, one = texts(page, "#missing details p")
    assert many.endswith("x/99.png and 2 more") and one == "x/<b>.png"
    assert texts(page, ".name") == ["x/a.png"] and tmp_path.name not in page.content()


def test_an_incomplete_report_never_replaces_a_fuller_one(entry, tmp_path):
    def write(pictures, interrupted=False, unreadable=False):
        report = Report("Report")
        report.interrupted = interrupted
        if unreadable:
            report.leave_out(tmp_path / "bad.png", "damaged")
        for _ in range(pictures):
            report.add(entry())
        return report.write(tmp_path / "r.html").name

    assert write(1, interrupted=True) == write(3) == "r.html"
    whole = (tmp_path / "r.html").read_bytes()
    assert write(2, interrupted=True) == write(2, unreadable=True) == "r.incomplete.html"
    assert (tmp_path / "r.html").read_bytes() == whole
    assert write(3, unreadable=True) == write(1) == "r.html"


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
