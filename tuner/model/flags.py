"""How a kernel is compiled, beyond its sources and macros."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.errors import BadInput, shorten, unknown
from tuner.model.expr import Expr, Scope

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLAIN = re.compile(r"-[\w=.,+-]{1,200}", re.ASCII)  # It means the same to a shell, to CMake and in a comment.
_TAKE_A_WORD = {"-D", "--define-macro", "-U", "-std", "-Xptxas", "--maxrregcount", "-maxrregcount"}
_TAKE_A_WORD |= {"-Xcompiler", "--compiler-options", "-Xlinker"}
_TAKE_A_WORD |= {"-arch", "--gpu-architecture", "-gencode", "-code"}
_TAKE_A_WORD |= {"-I", "--include-path", "-isystem", "--system-include", "-iquote", "-include", "--pre-include"}
_FOLDER = re.compile(r"(?:-I|--include-path|-isystem|--system-include|-iquote)\s*=?(.*)")
_FIRST_INCLUDE = re.compile(r"(?:-include|--pre-include)[\s=]+(.+)")
_MACRO = re.compile(r"(?:-D|--define-macro=)\s*(\w+)(?:=(.*))?")
_TARGET = re.compile(r"--?(arch|gpu-architecture|gencode|code|gpu-code)\b.*")
_HOST_OPTIMIZATION = re.compile(r"-O[1-3]")
_FOR_THE_HOST = re.compile(r"(-Xcompiler|--compiler-options|-Xlinker)=.*|-l(?!ineinfo)\w+|-L.+|-g")
_SPECIFIC_INSTRUCTION = re.compile(r"\b(wgmma|setmaxnreg|tcgen05)\.")
_FEATURE_MACRO = re.compile(r"__CUDA_ARCH_(FEAT_|SPECIFIC__|FAMILY_SPECIFIC__)")


@dataclass(frozen=True)
class Flag:
    """One option for NVRTC and nvcc alike. Knobs and constants may stand in it, in braces."""

    text: str
    when: Expr | None = None

    @property
    def names(self) -> frozenset[str]:
        return frozenset(PLACEHOLDER.findall(self.text)).union(self.when.names if self.when else ())

    def applies(self, scope: Scope) -> bool:
        return self.when is None or bool(self.when(scope))

    def spelt(self, scope: Scope) -> str:
        return PLACEHOLDER.sub(lambda match: str(scope[match[1]]), self.text)


@dataclass
class CompilerOptions:
    """The words of a compiler's command line, sorted by what takes them."""

    flags: tuple[str, ...] = ()  # For the compiler, as they are.
    macros: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # Such as -arch=sm_90a. The GPU decides all but the suffix.
    optimizations: list[str] = field(default_factory=list)  # Such as -O3, which NVRTC does not take.
    includes: list[str] = field(default_factory=list)  # Files to read before the source.

    @property
    def arch_suffix(self) -> str:
        return next((target[-1] for target in reversed(self.targets) if target.endswith(("a", "f"))), "")


def parse_options(words: Sequence[str]) -> CompilerOptions:
    options = CompilerOptions()
    for word in _joined(words):
        if match := _FOLDER.fullmatch(word):
            options.folders += _folders(match[1])
        elif match := _FIRST_INCLUDE.fullmatch(word):
            options.includes.append(match[1])
        elif match := _MACRO.fullmatch(word):
            options.macros[match[1]] = "1" if match[2] is None else match[2]
        elif _TARGET.fullmatch(word):
            options.targets.append(word)
        elif _HOST_OPTIMIZATION.fullmatch(word):
            options.optimizations.append(word)
        else:
            options.flags += (word,)
    return options


def is_for_the_host(flag: str) -> bool:
    """Whether only nvcc's host compiler or its linker takes it."""
    return _FOR_THE_HOST.fullmatch(flag) is not None


def sets_the_standard(flag: str) -> bool:
    return flag.lstrip("-").startswith("std=")


def macros_of(flags: Iterable[str]) -> list[str]:
    """The names of those that the flags define."""
    return list(parse_options(list(flags)).macros)


def _folders(text: str) -> list[Path]:
    """nvcc takes several between commas. Quotes may be left from a shell's command line."""
    text = text.strip("\"'")
    return [Path(text)] if Path(text).is_dir() else list(map(Path, text.split(",")))


def _joined(words: Sequence[str]) -> Iterator[str]:
    """Each option as one word with its value."""
    remaining = iter(words)
    for word in map(str.strip, remaining):
        value = next(remaining, "") if word in _TAKE_A_WORD else ""
        yield f"{word}={value}" if value and len(word) > 2 else word + value


def check_flag(text: str, names: Collection[str], for_a_target: str, for_a_folder: str) -> None:
    """Raises unless `text` can be a Flag's, with only `names` in braces. The last two are the ways out."""
    example = PLACEHOLDER.sub("0", text)
    options = parse_options([example])
    if options.targets:
        raise BadInput(f"{shorten(text)!r} cannot be a flag, since the GPU gives the architecture. {for_a_target}")
    if options.folders:
        raise BadInput(f"{shorten(text)!r} cannot be a flag, since edits there would go unseen. {for_a_folder}")
    if options.optimizations:
        raise BadInput(f"{text!r} cannot be a flag, since NVRTC always optimizes. Remove it.")
    if not _PLAIN.fullmatch(example):
        raise BadInput(f"{shorten(text)!r} is not one plain flag. Write a value as in --fmad=false.")
    for name in PLACEHOLDER.findall(text):
        if name not in names:
            raise unknown("name", name, names)


def asks_for_features(sources: Mapping[str, str]) -> bool:
    """Whether the code differs between sm_90 and sm_90a, and their like."""
    return any(map(_FEATURE_MACRO.search, sources.values()))


def needs_specific_arch(sources: Mapping[str, str]) -> bool:
    """Whether it has such instructions with no way round them."""
    return any(map(_SPECIFIC_INSTRUCTION.search, sources.values())) and not asks_for_features(sources)


def target_name(capability: int, suffix: str) -> str:
    """With the suffix where that architecture has it: `a` for its own features, `f` for its family's."""
    return f"sm_{capability}{suffix if capability >= (100 if suffix == 'f' else 90) else ''}"
