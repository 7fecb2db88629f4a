from matplotlib.ft2font import FT2Font

from captioner.reports import fonts


def test_an_installed_font_supplies_what_the_default_lacks(monkeypatch, tmp_path):
    (tmp_path / "broken.ttf").write_text("no font")
    other = fonts.DEFAULT_FONT.with_name("STIXGeneral.ttf")
    monkeypatch.setattr(fonts, "_installed_fonts", lambda: [tmp_path / "broken.ttf", other])
    rare = chr(max(FT2Font(str(other)).get_charmap().keys() - FT2Font(str(fonts.DEFAULT_FONT)).get_charmap().keys()))
    assert fonts.font_for(f"a{rare}") == other
    assert fonts.font_for("café кот") == fonts.DEFAULT_FONT
    assert fonts.font_for("猫") == fonts.DEFAULT_FONT  # No font has it: boxes, not an error.
