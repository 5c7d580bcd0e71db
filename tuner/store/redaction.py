"""Taking the values of a user's arrays out of a reason, before it is stored. The terminal shows it whole."""

import re

_WITH_VALUES = (
    # device/mismatch.py. The tolerances that would pass tell the values too.
    re.compile(r"(The worst is \S+(?: \d\S*)*) = .*, where the reference has .*", re.DOTALL),
    # An exception in the user's Python, whose text may quote anything: template/python_file.py and script/arguments.py.
    re.compile(r"(\.py(?::\d+)?: .*? failed: \w+|verify raises \w+): .*", re.DOTALL),
    re.compile(r"(prints other words than the original)\. .*", re.DOTALL),  # program/tuning/confirmation.py.
)


def without_values(reason: str) -> str:
    for pattern in _WITH_VALUES:
        reason = pattern.sub(r"\1.", reason)
    return reason
