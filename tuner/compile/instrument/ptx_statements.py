"""PTX as a list of instructions, each with its basic block and its place in the source."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tuner.compile.disassembly import Calls

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FUNCTION = re.compile(r"\.(?P<kind>entry|func)\s+(?:\([^)]*\)\s*)?(?P<name>[\w$]+)[^{;]*\{")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*)"', re.MULTILINE)
_STATEMENT = re.compile(
    r"""
      (?P<brace>[{}])
    | \.loc\s+(?P<place>\d+\s+\d+\s+\d+) (?:,[^\n]*?inlined_at\s+(?P<caller>\d+\s+\d+\s+\d+))? [^\n]*
    | \.reg\s*(?P<type>(?:\.\w+\s*)+) (?P<names>[^;]*);
    | (?:[\w$%]+\s*:\s*(?=\.(?:callprototype|calltargets|branchtargets)))? \.[^;]*;
    | (?P<label>[\w$%]+)\s*:(?!:)
    | (?:@(?P<guard>!?[\w$%]+)\s+)? (?P<opcode>[a-z](?:[\w.]|::)*) (?P<operands>[^;]*);
    """,
    re.VERBOSE,
)
_ENDS_A_BLOCK = ("bra", "brx", "ret", "exit")


@dataclass(frozen=True)
class Instruction:
    """One statement of a function's body."""

    start: int  # Its offset in the PTX.
    lines: range  # Of the PTX.
    guard: str  # Its predicate, with any "!". Empty for none.
    words: tuple[str, ...]  # The opcode, split at its dots.
    operands: str
    block: int  # The offset of the first instruction of its basic block.
    places: Calls
    loops_from: int | None  # For a branch backwards, the offset of its label.
    scopes: Sequence[Mapping[str, int]] = field(compare=False)  # The bits of the registers that each declares.

    @property
    def addresses(self) -> list["Address"]:
        parts = ("".join(text.split()).partition("+") for text in re.findall(r"\[([^\]]*)\]", self.operands))
        return [Address(base, offset or "0") for base, _, offset in parts]

    def bits(self, operand: str) -> int:
        """1 for a predicate, and 0 for what is no register. `.reg .b32 %r<9>` is kept as "%r<"."""
        for scope in reversed(self.scopes):
            if bits := scope.get(operand) or scope.get(operand.rstrip("0123456789") + "<"):
                return bits
        return 0


@dataclass(frozen=True)
class Address:
    """An operand in square brackets."""

    base: str  # A register, a variable or a number.
    offset: str


@dataclass(frozen=True)
class PtxFunction:
    """A kernel or a device function."""

    name: str
    is_entry: bool
    head: range  # The offsets from its name to its opening brace.
    instructions: tuple[Instruction, ...]


def without_comments(ptx: str) -> str:
    """Every offset and line number stays as it is."""
    return _COMMENT.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), ptx)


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
    labels: dict[str, int] = {}
    line, counted, block = ptx.count("\n", 0, start) + 1, start, None
    for match in _STATEMENT.finditer(ptx, start):
        if match["brace"]:
            scopes = [*scopes, {}] if match["brace"] == "{" else scopes[:-1]
            if not scopes:
                return
        elif match["place"]:
            file, number, _ = map(int, match["place"].split())
            places = inlined[match["place"]] = ((files.get(file, ""), number), *inlined.get(match["caller"], ()))
        elif match["type"]:
            bits = re.search(r"(\d*)\s*$", match["type"])
            names = re.findall(r"[\w$%]+<?", re.sub(r"<\d+>", "<", match["names"]))
            scopes[-1] |= dict.fromkeys(names, int(bits[1] or 1) if bits else 1)
        elif match["label"]:
            block, labels[match["label"]] = None, match.start()
        elif match["opcode"]:
            line, counted = line + ptx.count("\n", counted, match.start()), match.start()
            block, words = block or match.start(), tuple(match["opcode"].split("."))
            lines = range(line, line + match[0].count("\n") + 1)
            guard, operands = match["guard"] or "", match["operands"].strip()
            loops_from = labels.get(operands) if words[0] == "bra" else None
            yield Instruction(match.start(), lines, guard, words, operands, block, places, loops_from, scopes)
            if words[0] in _ENDS_A_BLOCK:
                block = None
