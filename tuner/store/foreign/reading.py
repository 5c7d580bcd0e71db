"""Telling the formats apart, and parsing a file that a stopped run left open."""

import json
import re
from contextlib import suppress
from typing import Any

from tuner.errors import BadInput, shorten
from tuner.store.foreign.cache import read_cache
from tuner.store.foreign.entries import Foreign
from tuner.store.foreign.ktt import read_ktt
from tuner.store.foreign.t4 import read_t4
from tuner.store.foreign.wisdom import is_wisdom, read_wisdom

_CLOSINGS_TRIED = 8  # For a file that was cut short. Each try parses all of it.


def is_foreign(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"', text))


def read_foreign(text: str) -> list[Foreign]:
    try:
        found = _read(text)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else shorten(str(error), 200)
        raise BadInput(f"it is no Kernel Tuner cache, T4, KTT or wisdom file, or is damaged: {cause}.") from error
    if not found:
        raise BadInput("it has no trials.")
    return found


def _read(text: str) -> list[Foreign]:
    if is_wisdom(text):
        return read_wisdom(text)
    document, torn = parse_document(text)
    if isinstance(document.get("cache"), dict):
        return [read_cache(document, torn)]
    if isinstance(document.get("results"), list):
        return [read_t4(document, torn)]
    if isinstance(document.get("Results"), list):
        return read_ktt(document, torn)
    raise BadInput('it is JSON, but has neither the "cache" of Kernel Tuner nor the "results" of T4 or KTT.')


def parse_document(text: str) -> tuple[Any, bool]:
    """Kernel Tuner appends to a cache and closes its braces last, so a stopped run leaves them open."""
    try:
        return json.loads(text), False
    except json.JSONDecodeError:
        end = len(text)
        for _ in range(_CLOSINGS_TRIED):
            end = max(text.rfind("}", 0, end), 0)
            if text.count("}", end + 1) > text.count("{", end + 1):  # It was closed, so this is damage.
                break
            for closing in ("}}", "}", "]}"):
                with suppress(json.JSONDecodeError):
                    document = json.loads(text[: end + 1] + closing)
                    if "cache" in document or "results" in document:
                        return document, bool(text[end + 1 :].strip(", \t\n"))
        raise
