"""Unified diffs that both `git apply` and `patch -p1` take."""

import difflib
import io
import os
import re
from collections.abc import Iterator, Mapping

_NEEDS_QUOTES = re.compile(rb'[\0-\x1f\x7f"\\]| $')
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def diff(old: Mapping[str, bytes], new: Mapping[str, bytes], header: str) -> bytes:
    """Of the files in `new`. One that `old` lacks is created. The `header` becomes a comment.

    It has no `diff --git` lines. With them, git takes paths from its repository's root, and so in a subfolder it
    would skip every file in silence.
    """
    comment = "".join(f"# {line}".rstrip() + "\n" for line in header.splitlines())
    parts = (part for name, content in sorted(new.items()) for part in _file_diff(name, old.get(name), content))
    return comment.encode(errors="replace") + b"".join(parts)


def _file_diff(name: str, old: bytes | None, new: bytes) -> Iterator[bytes]:
    before = b"/dev/null" if old is None else _path(f"a/{name}")
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(old or b""), _lines(new), before, _path(f"b/{name}"))
    return (line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


def _lines(content: bytes) -> list[bytes]:
    """A carriage return ends no line."""
    return io.BytesIO(content).readlines()


def _path(name: str) -> bytes:
    """A name with spaces ends at a tab."""
    path = os.fsencode(name)
    if _NEEDS_QUOTES.search(path):
        return b'"%s"' % _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], path)
    return path + b"\t" if b" " in path else path
