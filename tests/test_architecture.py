import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_the_way_that_the_architecture_page_says():
    rows = re.findall(r"^\| (`\w+(?:/|\.py)`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    row_of = {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for file in (ROOT / "captioner").rglob("*.py"):
        part = file.relative_to(ROOT / "captioner").parts[0].removesuffix(".py")
        if not part.startswith("__"):
            for imported in re.findall(r"from captioner\.(\w+)", file.read_text()):
                assert row_of[imported] <= row_of[part], f"{file} imports {imported}"
