"""Every Python example in the README and the docs runs.

A page's `python` blocks run in order as one script, in an empty folder. A block that is only a
fragment, or that needs a download, is fenced as `py` and left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(text):
    """The examples alone, each on the line that it has in the page."""
    script = ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SCRIPTS = {page.relative_to(ROOT).as_posix(): script_of(page.read_text("utf-8")) for page in PAGES}


def test_examples_keep_their_line_numbers():
    page = "text\n```python\na = 1\n```\n```py\nleft out\n```\n```python\nb = 2\n```\n"
    assert script_of(page) == "\n\na = 1\n\n\n\n\n\nb = 2\n"


@pytest.mark.parametrize("page", [page for page, script in SCRIPTS.items() if script])
def test_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text(SCRIPTS[page], encoding="utf-8")
    result = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
