"""A template's text files, read once so that what is hashed is what is compiled."""

import codecs
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tuner.errors import BadInput
from tuner.locate import shipped

MAX_BYTES = 8 * 2**20

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*$', re.MULTILINE)
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def read_text(path: Path) -> str:
    """Reads UTF-8, UTF-16 or Windows-1252, with or without a BOM, with any line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    return decode_text(path, data, MAX_BYTES)


def decode_text(path: Path, data: bytes, most_bytes: int) -> str:
    if len(data) > most_bytes:
        raise BadInput(f"{path} is over {most_bytes // 2**20} MiB, the limit for such a file.")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise BadInput(f"{path} is not a text file. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def collect(folder: Path, roots: Iterable[str]) -> dict[str, str]:
    """`roots` and all they include, by the name they are included under. The compiler finds the rest."""
    paths = {name: (folder / name).resolve() for name in roots}
    texts: dict[str, str] = {}
    while pending := [name for name in paths if name not in texts]:
        for name in pending:
            texts[name] = read_text(paths[name])
            for included in INCLUDE.findall(texts[name]):
                places = (paths[name].parent, folder, shipped("templates/include"))
                path = next((place / included for place in places if (place / included).is_file()), None)
                if path and paths.setdefault(included, path.resolve()) != path.resolve():
                    raise BadInput(f'#include "{included}" means both {paths[included]} and {path}. Rename one.')
    return texts


def without_definitions(sources: Mapping[str, str], macros: Iterable[str]) -> dict[str, str]:
    """A file's own #define of a knob would win over the tuner's. Its lines stay, empty, so that errors keep theirs."""
    # The end of the line is left where a comment opens, since that may go on.
    own = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+({'|'.join(macros)})(?![\w(])(\\\n|(?!/[*/]).)*", re.MULTILINE)
    return {name: own.sub(lambda match: "\n" * match[0].count("\n"), text) for name, text in sources.items()}


def words_read(sources: Mapping[str, str]) -> set[str] | None:
    """The names in the code, bar those in an #ifndef. None if it may paste others together."""
    code = "\n".join(
        re.sub(rf'"(\\.|[^"\\\n])*"|{COMMENT.pattern}', _unless_comment, text, flags=re.DOTALL)
        for text in sources.values()
    )
    return None if "##" in code else set(re.findall(r"\w+", re.sub(r"#[ \t]*ifndef[ \t]+\w+", "", code)))


def _unless_comment(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else " "
