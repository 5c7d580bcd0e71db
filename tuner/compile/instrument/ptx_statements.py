"""PTX as a list of instructions, each with its basic block and its place in the source."""

import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tuner.compile.disassembly import Calls

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FUNCTION = re.compile(
    r"""
    \.(?P<kind>entry|func)\b \s* (?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)? (?:\([^)]*\)\s*)? (?P<name>[\w$%]+)
    (?:\.pragma[^;]*;|[^{;])*+ \{
    """,
    re.VERBOSE,
)
_BRACE = re.compile("[{}]")
_FILE = re.compile(r'^[ \t]*\.file\s+(\d+)\s+"(.*)"', re.MULTILINE)
_STATEMENT = re.compile(
    r"""
      (?P<brace>[{}])
    | \.loc\s+(?P<place>\d+\s+\d+\s+\d+) (?:,[^\n]*?inlined_at\s+(?P<caller>\d+\s+\d+\s+\d+))? [^\n]*
    | \.reg\b\s*(?P<type>(?:\.\w+\s*)+) (?P<names>[^;]*);
    | (?:[\w$%]+\s*:\s*(?=\.(?:callprototype|calltargets|branchtargets)))? \.(?:"[^"]*"|[^;])*;
    | (?P<label>[\w$%]+)\s*:(?!:)
    | (?:@\s*(?P<guard>!?\s*[\w$%]+)\s+)? (?P<opcode>[a-z]\w*(?:\s*\.(?:\w|::)+)*) (?P<operands>[^;]*);
    """,
    re.VERBOSE,
)
_ADDRESS = re.compile(r"(?P<array>[\w$%]*)\[(?P<inside>[^\]]*)\]")
_BASE_AND_OFFSET = re.compile(r"(?P<base>[A-Za-z_$%][\w$.]*)\+?(?P<offset>.*)")
_ENDS_A_BLOCK = ("bra", "brx", "ret", "exit")


@dataclass(frozen=True)
class Instruction:
    """One statement of a function's body."""

    start: int  # Its offset in the PTX.
    stop: int  # The offset after its semicolon.
    lines: range  # Of the PTX.
    guard: str  # Its predicate, with any "!". Empty for none.
    words: tuple[str, ...]  # The opcode, split at its dots.
    operands: str
    block: int  # The offset of the first instruction of its basic block.
    places: Calls
    loops_from: int | None  # For a branch backwards, the offset of its label.
    scopes: Sequence[Mapping[str, int]] = field(compare=False)  # The bits of the registers that each declares.

    @property
    def spaces(self) -> set[str]:
        """Its modifiers, with `shared` for `shared::cta` and the like."""
        return {word.partition("::")[0] for word in self.words[1:]}

    @property
    def addresses(self) -> list["Address"]:
        return [_address(match) for match in _ADDRESS.finditer(_without_spaces(self.operands))]

    def bits(self, operand: str) -> int:
        """1 for a predicate, and 0 for what is no register. `.reg .b32 %r<9>` is kept as "%r<"."""
        name = operand.partition(".")[0]  # Of the vector, for one of its elements.
        for scope in reversed(self.scopes):
            if bits := scope.get(name) or scope.get(name.rstrip("0123456789") + "<"):
                return bits
        return 0


@dataclass(frozen=True)
class Address:
    """An operand in square brackets."""

    base: str  # A register, a variable, an element of an array, or a constant expression.
    offset: str  # A constant expression.


@dataclass(frozen=True)
class PtxFunction:
    """A kernel or a device function."""

    name: str
    is_entry: bool
    head: range  # The offsets from its name to its opening brace.
    instructions: tuple[Instruction, ...]


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _address(match: re.Match[str]) -> Address:
    if match["array"]:
        return Address(match[0], "0")
    parts = _BASE_AND_OFFSET.fullmatch(match["inside"])
    return Address(parts["base"], parts["offset"] or "0") if parts else Address(match["inside"], "0")


def without_comments(ptx: str) -> str:
    """Every offset and line number stays as it is."""
    return _COMMENT.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), ptx)


def only_newlines(text: str) -> str:
    """What stands for a part that is cut out, so that later lines keep their numbers."""
    return "\n" * text.count("\n")


def defines_kernel(ptx: str, symbol: str) -> bool:
    heads = (_FUNCTION.match(ptx, one.start()) for one in re.finditer(rf"\.entry\s+{re.escape(symbol)}", ptx))
    return any(head and head["name"] == symbol for head in heads)


def without_other_kernels(ptx: str, symbol: str) -> str:
    """With no comments, and every line at its number. A library's module may have thousands."""
    ptx = without_comments(ptx)
    parts = []
    done = 0
    for head in _FUNCTION.finditer(ptx):
        if head["kind"] == "entry" and head["name"] != symbol:
            before = ptx[done : head.start()]
            kept = re.sub(r"\.(visible|weak)[ \t]+$", "", before)
            done = _end_of_body(ptx, head.end())
            parts += [kept, only_newlines(ptx[head.start() : done])]
    return "".join([*parts, ptx[done:]])


def _end_of_body(ptx: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(ptx, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(ptx)


def bodies(ptx: str, entries: Collection[str]) -> Iterator[PtxFunction]:
    """Those kernels, and all device functions. `ptx` has no comments."""
    files = {int(number): name for number, name in _FILE.findall(ptx)}
    for head in _FUNCTION.finditer(ptx):
        if head["kind"] == "func" or head["name"] in entries:
            instructions = tuple(_instructions(ptx, head.end(), files))
            yield PtxFunction(head["name"], head["kind"] == "entry", range(head.start(), head.end() - 1), instructions)


def _instructions(ptx: str, start: int, files: dict[int, str]) -> Iterator[Instruction]:
    scopes: list[dict[str, int]] = [{}]
    inlined: dict[str, Calls] = {}
    places: Calls = ()
    labels: ChainMap[str, int] = ChainMap()  # Like registers, they are local to their braces.
    line, counted, block = ptx.count("\n", 0, start) + 1, start, None
    for match in _STATEMENT.finditer(ptx, start):
        if match["brace"] == "{":
            scopes = [*scopes, {}]
            labels = labels.new_child()
        elif match["brace"]:
            scopes = scopes[:-1]
            labels = labels.parents
            if not scopes:
                return
        elif match["place"]:
            file, number, _ = map(int, match["place"].split())
            places = inlined[match["place"]] = ((files.get(file, ""), number), *inlined.get(match["caller"], ()))
        elif match["type"]:
            bits = re.search(r"(\d*)\s*$", match["type"])
            names = re.findall(r"[\w$%]+<?", re.sub(r"<\w+>", "<", _without_spaces(match["names"])))
            declared = dict.fromkeys(names, int(bits[1] or 1) if bits else 1)
            scopes = [*scopes[:-1], scopes[-1] | declared]  # A copy, since earlier instructions do not see these.
        elif match["label"]:
            block, labels[match["label"]] = None, match.start()
        elif match["opcode"]:
            line, counted = line + ptx.count("\n", counted, match.start()), match.start()
            block = block or match.start()
            words = tuple(_without_spaces(match["opcode"]).split("."))
            lines = range(line, line + match[0].count("\n") + 1)
            guard = _without_spaces(match["guard"] or "")
            operands = match["operands"].strip()
            loops_from = labels.get(operands) if words[0] == "bra" else None
            yield Instruction(*match.span(), lines, guard, words, operands, block, places, loops_from, scopes)
            if words[0] in _ENDS_A_BLOCK:
                block = None
