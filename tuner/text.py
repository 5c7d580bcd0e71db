"""Text files, however they were saved."""

import math
from collections.abc import Sequence
from pathlib import Path

from tuner.errors import BadInput, os_errors_as

MAX_BYTES = 8 * 2**20  # Of a template's file. Generated tables fit, and a file given by mistake is refused at once.
UNICODE = ("utf_16", "utf_8")
ENCODINGS = (*UNICODE, "cp1252")


def decode(data: bytes, encodings: Sequence[str] = ENCODINGS) -> str:
    """By the first of `encodings` that fits, or else the last. Left to guess, the library misreads short texts."""
    from charset_normalizer import from_bytes  # The workers import this module too, and read no text.

    fitting = from_bytes(data, cp_isolation=list(encodings), threshold=math.inf, preemptive_behaviour=False)
    encoding = min((match.encoding for match in fitting), key=encodings.index, default=encodings[-1])
    return data.decode(encoding, errors="replace").removeprefix("\ufeff")


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """Reads UTF-8, UTF-16 or Windows-1252, with or without a BOM, with any line ends."""
    with os_errors_as(BadInput, f"Cannot read {path}"), path.open("rb") as file:
        data = file.read(most_bytes + 1)
    return text_of(path, data, most_bytes)


def text_of(path: Path, data: bytes, most_bytes: int) -> str:
    if len(data) > most_bytes:
        raise BadInput(f"{path} is over {most_bytes // 2**20} MiB, the limit for such a file.")
    text = decode(data)
    if "\0" in text:
        raise BadInput(f"{path} is not a text file. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
