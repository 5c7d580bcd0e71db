"""Where the files that ship with the package are, in a checkout and in a wheel alike."""

from pathlib import Path
from typing import Literal


def shipped(folder: Literal["templates", "templates/include", "results/recorded"]) -> Path:
    package = Path(__file__).resolve().parent
    packed = package / "_data"
    return (packed if packed.is_dir() else package.parent) / folder
