import pytest

from captioner import CaptionerError, Decoding

GIVE = """([how, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `<b>${how}.png`));
    const event = how === "drop" ? new DragEvent(how, { dataTransfer: data })
        : new ClipboardEvent(how, { clipboardData: data });
    dispatchEvent(event);
}"""


@pytest.fixture
def visit(browser):
    """Opens a server's page. Any script error, or request that is not to that server, fails the test."""
    faults, page = [], browser.new_page()

    def open_page(client, query=""):
        home = f"http://127.0.0.1:{client.base_url.port}/"
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(home + query)
        return page

    yield open_page
    page.close()
    assert not faults


def test_dropping_and_pasting(serve, visit, model, photos):
    page = visit(serve(), "?min_length=9")
    for how, photo in zip(("drop", "paste"), photos, strict=False):
        page.evaluate(GIVE, [how, list(photo.read_bytes())])
        page.get_by_text(f"<b>{how}.png").wait_for()
        [(_, [best])] = model.stream([photo], Decoding(min_length=9), explain=True)
        assert page.inner_text(".caption") == best.text
        assert float(page.inner_text("dd")) == pytest.approx(100 * best.confidence, abs=0.06)
    page.locator(".word").nth(1).hover()
    assert page.is_visible("canvas") and page.inner_text(".readout").startswith(f"{best.words[1]} · ")

    page.evaluate(GIVE, ["drop", [1, 2, 3]])
    assert page.locator("#error:visible").inner_text().startswith("<b>drop.png: not a JPEG")
    assert not page.locator("article").count()


def test_the_token_is_asked_for_and_a_model_need_not_explain(serve, visit, model, photos):
    def check(options, *, explain=False):
        if explain:
            raise CaptionerError("as an exported file")

    model.check = check
    page = visit(serve("0123456789abcdef"))
    page.set_input_files("#file", photos[0])
    page.fill("#token", "0123456789abcdef")
    page.keyboard.press("Enter")
    assert page.inner_text(".caption") == model.caption(photos[0])
    assert not page.locator("#sign-in:visible, #error:visible, .word").count()
