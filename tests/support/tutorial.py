"""Writes out the tutorial's files, exactly as the page shows them: `python -m tests.support.tutorial FOLDER`."""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/reference/tutorial.md"


def write_files(folder, page=PAGE):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        (folder / name).write_text(text)


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
