"""A kernel's arguments from the command line. No message here repeats a value, which may be a key."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.kernel import Kernel
from tuner.model.problem import parse_size
from tuner.text import UNICODE, decode

_MOST_FILE_BYTES = 2**20  # Constant memory holds 64 KiB, which is under a fifth of this in hex.
_TOO_LONG_FOR_CHANCE = 12  # So many random bytes read as text about once in 10,000 times, and 16 once in 200,000.
_PRINTABLE = r"[ -~\t\r\n]"


def split_arguments(kernel: Kernel, texts: Sequence[str]) -> dict[str, str]:
    """Of NAME=VALUE or NAME=@FILE."""
    other_inputs = kernel.stream.other_inputs if kernel.stream else ()
    arguments = {a.name: a for a in kernel.arguments if not a.kind.on_device or a in other_inputs}
    found = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if name not in arguments or not value:
            raise BadInput(
                f"Each --arg is NAME=VALUE or NAME=@FILE. The names of {kernel.name} are {', '.join(arguments)}."
            )
        if name in found:
            raise BadInput(f"--arg {name} is given twice.")
        if arguments[name].secret and not value.startswith("@"):
            raise BadInput(
                f"{name} is secret, and other users can read a command line. Put it in a file: --arg {name}=@FILE"
            )
        found[name] = value
    return found


def read_values(kernel: Kernel, given: Mapping[str, Any]) -> dict[str, Any]:
    """Text becomes bytes or a number, and anything else stays as it is."""
    values = dict(given)
    for argument in kernel.arguments:
        text = given.get(argument.name)
        if isinstance(text, str) and argument.kind.in_host_memory:
            values[argument.name] = _bytes(argument, text, kernel.bytes_of(argument, kernel.problem()))
        elif isinstance(text, str) and argument.kind.on_device:
            values[argument.name] = _bytes_of_any_length(argument, text)
        elif isinstance(text, str):
            values[argument.name] = _number(
                argument, decode(_read(argument, text), UNICODE) if text.startswith("@") else text
            )
    return values


def file_of(text: str) -> Path:
    return Path(text[1:]).expanduser()


def _read(argument: Argument, text: str) -> bytes:
    try:
        with file_of(text).open("rb") as file:
            data = file.read(_MOST_FILE_BYTES + 1)
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(
            f"Cannot read the file given for {argument.name}: {getattr(error, 'strerror', 'bad name')}."
        ) from None
    if len(data) > _MOST_FILE_BYTES:
        raise BadInput(f"The file given for {argument.name} is over 1 MiB. Is it the right one?")
    return data


def _bytes(argument: Argument, text: str, size: int) -> bytes:
    """What reads as hex is hex: a shorter key in hex must not pass for a longer raw one."""
    raw = _read(argument, text) if text.startswith("@") else None
    digits = re.sub(r"^0[xX]|[\s:]", "", (text if raw is None else decode(raw, UNICODE)).strip())
    if re.fullmatch(r"[0-9a-fA-F]+", digits):
        if len(digits) != 2 * size:
            raise BadInput(f"{argument.name} has {len(digits):,} hex digits, and needs {2 * size} ({size} bytes).")
        return bytes.fromhex(digits)
    if raw is None:
        raise BadInput(f"{argument.name} must be {2 * size} hex digits, or @FILE.")
    if len(raw) < size or raw[size:] not in (b"", b"\n", b"\r\n"):
        raise BadInput(
            f"The file given for {argument.name} has {len(raw):,} bytes and is not hex. "
            f"It needs {size} raw bytes, or {2 * size} hex digits."
        )
    if _is_text(raw[:size]):
        raise BadInput(
            f"The file given for {argument.name} is text, but not hex: a mistyped digit, base64 or a passphrase? "
            f"It needs {2 * size} hex digits, as `openssl rand -hex {size}` writes, or {size} raw bytes."
        )
    return raw[:size]


def _bytes_of_any_length(argument: Argument, text: str) -> bytes:
    """With no length to tell hex from raw bytes by, a file is taken as it is."""
    if text.startswith("@"):
        return _read(argument, text)
    try:
        return bytes.fromhex(re.sub(r"^0[xX]|:", "", text.strip()))
    except ValueError:
        raise BadInput(f"{argument.name} must be pairs of hex digits, or @FILE for a file's bytes.") from None


def _is_text(raw: bytes) -> bool:
    """A detector of encodings would not do: nearly any bytes are some text in UTF-16 or Windows-1252."""
    if len(raw) < _TOO_LONG_FOR_CHANCE:
        return False
    in_utf8 = raw.decode("utf-8-sig", errors="surrogateescape")
    if re.sub(_PRINTABLE, "", in_utf8).isprintable():
        return True
    others = re.sub(_PRINTABLE.encode(), b"", raw)
    if re.fullmatch(rb"[\xc0-\xff]*", others) and len(others) <= (len(raw) - _TOO_LONG_FOR_CHANCE) // 4:
        return True  # A few accented letters in Windows-1252.
    in_utf16 = f"({_PRINTABLE}|[\xc0-\xff])+|\ufeff({_PRINTABLE}|[\xa0-\u06ff])+"  # After a BOM, Latin to Arabic.
    return any(re.fullmatch(in_utf16, raw.decode(order, errors="replace")) for order in ("utf-16-le", "utf-16-be"))


def _number(argument: Argument, text: str) -> int | float:
    text = text.strip()
    try:
        if argument.kind is Kind.DIMENSION:
            return parse_size(text)
        return float(text) if argument.type.number.is_float else int(text, 16 if "x" in text.lower() else 10)
    except (ValueError, BadInput):
        raise BadInput(f"{argument.name} must be a number, in decimal or as 0x and hex digits.") from None
