"""The errors a user is meant to read. Each names the thing, the cause and the way out."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_CHOICES = 12  # As many as fit a line or two of a message.
_IN_HEX = r"(?:[0-9A-Fa-f]{2}[ :]?){7,}[0-9A-Fa-f]{2,}"  # Eight bytes or more, however they are spaced.
# A word in both letter cases, as long as 16, 24, 32, 48 or 64 bytes are.
_IN_BASE64 = r"(?<![\w+/])(?=[\w+/]*[A-Z])(?=[\w+/]*[a-z])(?:B{22}|B{32}|B{43}|B{64}|B{86})(?![\w+/])=*"
_KEY_LIKE = re.compile(f"{_IN_BASE64.replace('B', '[A-Za-z0-9+/]')}|{_IN_HEX}")


class TunerError(Exception):
    """The job could not be done."""

    exit_status = 1


class BadInput(TunerError):
    """An argument or a template is wrong."""

    exit_status = 2


class Rejected(TunerError):
    """A kernel ran, and its output with `error_if_zero` is zero. The message is the template's."""


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


@contextmanager
def os_errors_as(kind: type[TunerError], failure: str) -> Iterator[None]:
    """`failure` is what could not be done, as in "Cannot read x". The system gives the cause."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}.") from error


@contextmanager
def hiding_keys() -> Iterator[None]:
    """For a job that takes keys, where one may have been typed in any other word's place."""
    try:
        yield
    except TunerError as error:
        if not _KEY_LIKE.search(str(error)):
            raise
        hidden = _KEY_LIKE.sub("[left out: it may be a key]", str(error))
        raise (BadInput if isinstance(error, BadInput) else TunerError)(hidden) from None


def unknown(what: str, given: str, choices: Iterable[object]) -> BadInput:
    """The error for a name that is not among `choices`, with the nearest ones."""
    given = shorten(given)
    names = [str(choice) for choice in choices]
    if not names:
        return BadInput(f"Unknown {what} {given!r}; there are none to choose from.")
    numbers = [name for name in names if name.isdecimal()]
    if given.isdecimal() and numbers:
        near = sorted(numbers, key=lambda name: abs(int(name) - int(given)))[:2]
    else:
        by_lower = {name.lower(): name for name in names}
        near = [by_lower[name] for name in difflib.get_close_matches(given.lower(), by_lower, n=2, cutoff=0.55)]
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    listed = ", ".join(names[:_MOST_CHOICES]) + (", ..." if len(names) > _MOST_CHOICES else "")
    return BadInput(f"Unknown {what} {given!r}.{hint} Choices: {listed}.")
