"""Reads parts of the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    """The text under a second-level heading."""
    return page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def rows(text):
    """The cells of every table's rows."""
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def quoted(text):
    """All that stands between backticks."""
    return re.findall(r"`([^`\n]+)`", text)
