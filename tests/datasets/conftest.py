import json

import pytest


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my photos (é), [1]"


@pytest.fixture
def write():
    """Writes files from text, bytes or JSON, and stand-ins for pictures, which all differ."""

    def write(root, files, pictures=()):
        for name, content in {**files, **{name: name for name in pictures}}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write
