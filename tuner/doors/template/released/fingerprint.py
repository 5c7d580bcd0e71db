"""The fingerprint of release 4b76cbc. Databases hold its values, so nothing here may change what it gives.

That release hashed the `repr` of its own classes, which is spelt out here. include/ has the shared headers as it
shipped them.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tuner.model.arguments import Argument
from tuner.model.kernel import Kernel
from tuner.text import read_text

_SHARED_HEADERS = Path(__file__).with_name("include")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*$', re.MULTILINE)
_KINDS = {"inout": "output", "constant": "host"}


class _Spelt(str):
    """Text that stands in a `repr` as it is."""

    __repr__ = str.__str__


def released_fingerprint(kernel: Kernel, folder: Path, source: str, workload: str, macros: Iterable[str]) -> str | None:
    """None where that release refused the template. `macros` has every knob and constant."""
    sources = _collect(folder, source)
    if sources is None:
        return None
    own = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+({'|'.join(macros)})(?![\w(])(\\\n|(?!/[*/]).)*", re.MULTILINE)
    texts = sorted((name, own.sub(lambda match: "\n" * match[0].count("\n"), text)) for name, text in sources.items())
    (launch,) = kernel.launches
    idle_values = [(knob.name, knob.default) for knob in kernel.space.knobs if knob.when]
    template = (texts, workload, launch.entry, kernel.macro_prefix, idle_values)
    job = (
        sorted(kernel.space.constants.items()),
        tuple(map(_argument, kernel.arguments)),
        tuple(_spelt("Derived", name=item.name, function=item.function, of=item.of) for item in kernel.derived),
        _spelt(
            "LaunchSpec",
            parameters=launch.parameters,
            block=_expressions([extent.text for extent in launch.block]),
            grid=_expressions([extent.text for extent in launch.grid]),
            shared_bytes=_expressions([launch.shared_bytes.text])[0],
        ),
    )
    special = [(argument.name, str(argument.kind)) for argument in kernel.arguments if argument.kind in _KINDS]
    return hashlib.sha256(repr((template, job, *special)).encode()).hexdigest()[:16]


def _collect(folder: Path, root: str) -> dict[str, str] | None:
    paths, texts = {root: (folder / root).resolve()}, dict[str, str]()
    while pending := [name for name in paths if name not in texts]:
        for name in pending:
            texts[name] = read_text(paths[name])
            for included in _INCLUDE.findall(texts[name]):
                places = (paths[name].parent, folder, _SHARED_HEADERS)
                path = next((place / included for place in places if (place / included).is_file()), None)
                if path and paths.setdefault(included, path.resolve()) != path.resolve():
                    return None
    return texts


def _argument(argument: Argument) -> _Spelt:
    return _spelt(
        "Argument",
        name=argument.name,
        kind=_KINDS.get(argument.kind, str(argument.kind)),
        type=argument.type.name,
        count=_expressions([argument.count.text])[0],
        dimension=argument.dimension,
        align=argument.align,
        in_place=argument.in_place,
        fill=argument.fill,
        rtol=argument.rtol,
        atol=argument.atol,
    )


def _expressions(texts: Sequence[str]) -> tuple[_Spelt, ...]:
    return tuple(_Spelt(f"Expr({text!r})") for text in texts)


def _spelt(class_name: str, /, **fields: object) -> _Spelt:
    return _Spelt(f"{class_name}({', '.join(f'{name}={value!r}' for name, value in fields.items())})")
