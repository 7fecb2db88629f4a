import csv

from PIL import Image

from captioner.datasets.loading import read_references
from captioner.reports.captioned import CaptionedPicture
from captioner.text.cells import escape, guard


def corrections(page):
    return page.locator(".corrected .correction").all_inner_texts()


def being_edited(page):
    return page.locator("article:has(.correction:focus) .name").all_inner_texts()


def save(page, file):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    assert download.value.suggested_filename == "corrections.csv"
    download.value.save_as(file)
    return file


def test_a_keyboard_is_enough_and_training_reads_the_file(visit, entry, tmp_path):
    names = ["sub/1.png", "2.png", "1.png", "3.png"]
    page = visit(entry(name, confidence=rank / 10) for rank, name in enumerate(names))
    assert page.is_disabled("#save")
    page.keyboard.press("e")
    page.keyboard.type("A jellyfish.\n\n")
    assert being_edited(page) == ["1.png"]
    page.keyboard.type('The "Rex", here.\nnever mind')
    page.keyboard.press("Escape")
    assert corrections(page) == ["A jellyfish.", 'The "Rex", here.'] and not being_edited(page)
    page.keyboard.press("e")
    page.keyboard.press("Shift+Enter")
    assert being_edited(page) == ["1.png"] and page.inner_text("#save") == "Save 2 corrections"

    records = read_references(save(page, tmp_path / "downloads/corrections.csv"), tmp_path)
    assert {record.path: record.captions for record in records} == {
        tmp_path / "sub/1.png": ("A jellyfish.",),
        tmp_path / "1.png": ('The "Rex", here.',),
    }


def test_enter_goes_on_past_the_cards_built_so_far(visit, entry):
    page = visit([entry()] * 48 + [entry("last.png", confidence=1)])
    page.evaluate("""() => {
        document.querySelectorAll(".edit")[47].click();
        document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    }""")
    assert being_edited(page) == ["last.png"]


def test_cells_are_written_as_the_commands_write_them(visit, entry, tmp_path):
    written = {"=1+1.png": "=SUM(A1)", "a, b.png": '"Stop"', "c.png": "'-5° \\u0041 \\u000a <b>猫</b> 🐈"}
    page = visit(entry(name, confidence=rank / 10) for rank, name in enumerate(written))
    page.click("#correct")
    for text in written.values():
        page.keyboard.insert_text(f" {text}\n")
        page.keyboard.press("Enter")
    assert corrections(page) == list(written.values())
    with page.expect_download() as download:
        page.click("#save")
    content = download.value.path().read_text("utf-8")
    header, *rows = csv.reader(content.splitlines())
    assert header == ["\ufeffimage", "caption"]
    assert dict(rows) == {guard(escape(name)): guard(escape(text)) for name, text in written.items()}
    download.value.save_as(tmp_path / "downloads/corrections.csv")
    records = read_references(tmp_path / "downloads/corrections.csv", tmp_path)
    assert {record.path.name: record.captions[0] for record in records} == written


def test_corrections_stay_with_their_picture(visit, entry):
    dog = entry()
    page = visit([dog])
    page.click(".edit")
    page.keyboard.type("A wolf")
    page.reload()
    page.fill("#search", "wolf")
    assert corrections(page) == ["A wolf"] and page.inner_text(".caption") == "a dog"

    assert corrections(visit([entry(caption="a cat")], context=page.context)) == ["A wolf"]
    assert not corrections(visit([CaptionedPicture(dog.image, "Edited since")], context=page.context))
    Image.new("RGB", (40, 2), "red").save(dog.image)
    assert not corrections(visit([dog], context=page.context))


def test_undoing_and_discarding_reach_a_second_tab(visit, entry):
    entries = [entry(f"{number}.png") for number in range(4)]
    page = visit(entries)
    other = visit(entries, context=page.context)
    page.click("#correct")
    page.keyboard.type("a  dog\none\ntwo\nthree\n")
    page.locator(".undo:visible").first.click()
    page.select_option("#order", label="Corrected first")
    assert page.locator(".name").all_inner_texts() == ["2.png", "3.png", "0.png", "1.png"]
    other.wait_for_selector("article:nth-child(2):not(.corrected) + .corrected + .corrected")
    assert corrections(other) == ["two", "three"]
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#help summary")
    page.click("#discard")
    page.reload()
    assert not corrections(page)


def test_a_browser_without_storage_says_so_and_still_saves(visit, entry, browser, tmp_path):
    context = browser.new_context(offline=True)
    context.add_init_script("Storage.prototype.setItem = () => { throw new DOMException('full') }")
    page = visit([entry()], context=context)
    page.click(".edit")
    page.keyboard.type("A wolf")
    assert page.is_visible("#no-storage")
    assert save(page, tmp_path / "c.csv").read_text("utf-8-sig") == 'image,caption\n"a.png","A wolf"\n'
