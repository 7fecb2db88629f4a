from pathlib import Path
from types import SimpleNamespace

import pytest

from captioner.pictures.finding import find_images
from captioner.results import SIDECAR_FORMATS, CaptionJob, open_writer


@pytest.fixture
def album(tmp_path, monkeypatch):
    """Three "pictures" that hold a word each, and a model that says its own name and that word."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, word in [("1", "ant"), ("b", "bee"), ("c", "cow")]:
        Path(f"photos/{name}.jpg").write_text(word)

    def writer(form, model="A", overwrite=False, **job):
        output = None if form in SIDECAR_FORMATS else Path("out")
        return open_writer(form, output, overwrite, 1, CaptionJob({"model": model}, **job))

    def run(form, model="A", folder="photos", stop_at=None, **options):
        with writer(form, model, **options) as opened:
            opened.done = []
            for path in opened.pending(lambda: find_images([Path(folder)])):
                if path.stem == stop_at:
                    break
                word = path.read_text()
                sure = 0.2 if word == "ant" else 0.9
                opened.write(path, [SimpleNamespace(text=f"{model} sees {word}", score=0.5, confidence=sure)])
                opened.done.append(path.stem)
            return opened

    def held(form):
        with writer(form) as opened:
            return [opened.held(path) for path in find_images([Path("photos")])]

    def edit(old, new):
        for file in [Path("out"), *Path("photos").glob("*.txt"), *Path("photos").glob("*.xmp")]:
            if file.exists():
                file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))

    return SimpleNamespace(run=run, held=held, edit=edit)
