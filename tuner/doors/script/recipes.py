"""What Kernel Tuner would compile and launch for each configuration."""

import os
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tuner.api.caller import blaming, warn
from tuner.compile.cpp.knobs import PlacedSources, Setting, is_word, place_knobs, read_scopes
from tuner.compile.cpp.sources import SourceCollector, as_a_file, hidden_from_libraries
from tuner.compile.cpp.tokens import WORD
from tuner.compile.headers import is_the_compilers
from tuner.digest import digest
from tuner.doors.script.library import util
from tuner.doors.script.support import unsupported
from tuner.errors import BadInput, shorten
from tuner.model.flags import CompilerOptions, needs_specific_arch, parse_options
from tuner.model.kernel import PLACED_PREFIX
from tuner.model.listing import ListedVariant
from tuner.text import read_text

Params = Mapping[str, Any]
_UNROLL = "loop_unroll_factor"
_WITH_INCLUDES = "tuner_main.cu"  # Stands for --pre-include, so that those files count as source.


class InvalidConfiguration(BadInput):
    """No GPU can launch it. The others may be fine."""


class _Files(NamedTuple):
    """The sources of some configurations."""

    place: int  # In `Recipes.sources`.
    words: set[str] | None  # None if macros may paste others together.
    placed: PlacedSources


def read_compiler_options(given: Sequence[str] | None) -> CompilerOptions:
    if isinstance(given, str) or not all(isinstance(one, str) and one.isprintable() for one in given or ()):
        raise BadInput('compiler_options must be a list of one-line strings, such as ["--use_fast_math"].')
    options = parse_options(given or ())
    for word in [] if options.arch_suffix else options.targets:
        warn(f"The compiler option {word} is left out: kernels are compiled for the GPU that runs them.")
    for word in options.optimizations:
        warn(f"The compiler option {word} is left out: NVRTC always optimizes.")
    return options


@dataclass(frozen=True)
class Recipes:
    """The parameters of `tune_kernel` that decide a configuration's code and launch."""

    kernel_name: str
    kernel_source: Any
    problem_size: Any
    grid_divisors: tuple[Any, Any, Any]
    block_size_names: Sequence[str]
    defines: Mapping[str, Any] | None
    smem_args: Mapping[str, Any] | None
    options: CompilerOptions
    scopes: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel_name, str) or not self.kernel_name.isprintable():
            raise BadInput("kernel_name must be the name of a __global__ function.")
        if others := set(self.smem_args or ()) - {"size"}:
            raise unsupported(f"smem_args[{min(others)!r}]", "Only 'size' is")

    @cached_property
    def sources(self) -> list[dict[str, str]]:
        """Those of the recipes so far."""
        return []

    @property
    def arch_suffix(self) -> str:
        return self.options.arch_suffix or ("a" if needs_specific_arch(self.sources[0]) else "")

    @property
    def is_generated(self) -> bool:
        return callable(self._given[0])

    def problem(self, knobs: Container[str] = ()) -> dict[str, int]:
        """Named as in imported results, unless a knob has the name. Empty where it depends on the configuration."""
        sizes = self.problem_size if isinstance(self.problem_size, tuple | list) else [self.problem_size]
        if not all(hasattr(size, "__index__") for size in sizes):
            return {}
        names = (f"{name}_" if name in knobs else name for name in ("xyz" if sizes[1:] else ["size"]))
        return dict(zip(names, map(int, sizes), strict=False))

    def of(self, params: Params) -> ListedVariant:
        block, grid, shared = self._launch(params)
        macros = self._macros(params, block, grid)
        not_unrolled = tuple(name for name, value in macros.items() if _UNROLL in name and value == "0")
        with blaming("kernel_source"):
            text = self._given[0](dict(params)) if self.is_generated else None
        if self.is_generated and not isinstance(text, str):
            raise BadInput(f"The function that is kernel_source must return text, not {type(text).__name__}.")
        place, words, placed = self._files(text, not_unrolled, self._settings(params, macros))
        entry = placed.entry(util.replace_param_occurrences(self.kernel_name, params))
        macros = {name: value for name, value in macros.items() if name not in not_unrolled}
        for name in placed.spellings:
            macros[PLACED_PREFIX + name] = macros.pop(name) if name in macros else _one_line(params[name])
        used = _used(macros, words, " ".join([entry, *self.options.flags]))
        return ListedVariant(entry, block, grid, shared, used, place)

    def refusal(self, params: Params) -> str:
        """Why no GPU can launch it, if none can."""
        try:
            self._launch(params)
        except InvalidConfiguration as error:
            return str(error)
        return ""

    def digest(self, params: Params) -> str:
        """Of all that its time depends on, but for the GPU and the arguments."""
        recipe = self.of(params)
        files = self._digest_of_files(recipe.sources)
        launch = [recipe.entry, recipe.block, recipe.grid, recipe.shared_bytes]
        return digest([files, recipe.macros, self.options.flags, self.options.arch_suffix, launch])

    @cached_property
    def _digest_of_files(self) -> Callable[[int], str]:
        return cache(lambda place: digest(self.sources[place]))

    def _launch(self, params: Params) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        """The block, the grid and the bytes of dynamic shared memory."""
        named = util.get_config_string(params)
        try:
            with blaming(f"working out the launch of {named} from problem_size and grid_div"):
                block, grid = util.setup_block_and_grid(
                    self.problem_size, self.grid_divisors, params, self.block_size_names
                )
            with blaming("working out smem_args"):
                shared = int(util.get_smem_args(dict(self.smem_args or {}), params).get("size", 0))
        except BadInput as error:
            if not isinstance(error.__cause__, ArithmeticError):
                raise
            raise InvalidConfiguration(f"Working out the launch of {named} fails: {error.__cause__}.") from error
        block = tuple(map(int, block))
        grid = tuple(map(int, grid))
        if min(*block, *grid) < 1 or shared < 0:
            launch = f"a block of {block}, a grid of {grid} and {shared:,} bytes of dynamic shared memory"
            raise InvalidConfiguration(f"{named} has {launch}, which cannot be launched.")
        return block, grid, shared

    @cached_property
    def _given(self) -> list[Any]:
        given = self.kernel_source if isinstance(self.kernel_source, list) else [self.kernel_source]
        if not given or not (callable(given[0]) or isinstance(given[0], str | os.PathLike)):
            raise BadInput("kernel_source must be text, a file's name, a function, or a list of such.")
        if not all(map(_is_file_name, given[1:])):
            raise BadInput("In a list as kernel_source, all but the first must be names of files.")
        return given

    def _macros(self, params: Params, block: Sequence[int], grid: Sequence[int]) -> dict[str, str]:
        defines = self.defines
        if defines is None:
            sizes = zip(
                ("grid_size_x", "grid_size_y", "grid_size_z", *self.block_size_names), (*grid, *block), strict=True
            )
            defines = {**dict(sizes), **params, "kernel_tuner": 1}
        macros = dict(self.options.macros)
        for name, value in defines.items():
            if not (isinstance(name, str) and WORD.fullmatch(name)):
                raise BadInput(f"{name!r} cannot be the name of a macro. Rename it, or give `defines` without it.")
            with blaming(f"defines[{name!r}]"):
                text = util.replace_param_occurrences(value, params) if isinstance(value, str) else value
                macros[name] = _one_line(text(dict(params)) if callable(text) else text)
        return macros

    def _settings(self, params: Params, macros: Mapping[str, str]) -> tuple[Setting, ...]:
        """A parameter that `defines` leaves out is no macro, but still sets a constant of its name."""
        values = {name: value for name, value in params.items() if isinstance(name, str) and WORD.fullmatch(name)}
        values |= {name: value for name, value in macros.items() if name not in self._fixed_macros}
        scopes = read_scopes(self.scopes, values)
        return tuple(
            Setting(name, name if name in macros else "", scopes.get(name, ()), is_word(value))
            for name, value in values.items()
        )

    @cached_property
    def _fixed_macros(self) -> list[str]:
        return [*self.options.macros, *(["kernel_tuner"] if self.defines is None else [])]

    @cached_property
    def _known(self) -> dict[object, _Files]:
        return {}

    def _files(self, generated: str | None, not_unrolled: tuple[str, ...], settings: tuple[Setting, ...]) -> _Files:
        if (key := (generated, not_unrolled, settings)) not in self._known:
            placed = place_knobs(self._collected(generated), [self.kernel_name], settings, self._fixed_macros)
            files = placed.sources
            if not_unrolled:
                pragma = re.compile(
                    rf"^[ \t]*#[ \t]*pragma[ \t]+unroll[ \t]+({'|'.join(not_unrolled)})\b", re.MULTILINE
                )
                files = {name: pragma.sub("", text) for name, text in files.items()}
            if files not in self.sources:
                self.sources.append(files)
            text = "\n".join(files.values())
            words = None if "##" in text else set(WORD.findall(text))
            self._known[key] = _Files(self.sources.index(files), words, placed)
        return self._known[key]

    def _collected(self, generated: str | None) -> dict[str, str]:
        first, *others = self._given
        folders = [Path(), *self.options.folders, *(Path(name).parent for name in others)]
        for name in others:
            read_text(Path(name))  # So that one that is missing is named.
        if generated is None and _is_file_name(first):
            folder, root, texts = Path(first).parent, Path(first).name, dict[str, str]()
        else:
            folder = Path()
            root, texts = as_a_file(first if generated is None else generated)
        if self.options.includes:
            texts[_WITH_INCLUDES] = "".join(f'#include "{name}"\n' for name in (*self.options.includes, root))
            root = _WITH_INCLUDES
        files = SourceCollector(folder, texts, folders, is_the_compilers).collect(root)
        if not any("__global__" in text for text in files.values()):
            start = shorten(" ".join(next(iter(files.values())).split()), 40)
            raise unsupported(f"A kernel_source with no __global__ function ({start!r})", "Only CUDA kernels are")
        return files


def _one_line(value: object) -> str:
    return " ".join(str(value).splitlines())


def _is_file_name(source: object) -> bool:
    """Kernel Tuner takes a path with brackets, or a long one, for code."""
    if isinstance(source, str) and os.path.isfile(source):  # noqa: PTH113  (it takes any name)
        return True
    return isinstance(source, os.PathLike) or bool(util.looks_like_a_filename(source))


def _used(macros: dict[str, str], words: set[str] | None, more: str) -> dict[str, str]:
    """Without those that nothing reads, so that configurations which differ only in their launch share a compile."""
    if words is None or any("##" in value for value in macros.values()):
        return macros
    used = words.union(WORD.findall(more), macros.keys() - set(hidden_from_libraries(macros)))
    while new := {word for name in used & macros.keys() for word in WORD.findall(macros[name])} - used:
        used |= new
    return {name: value for name, value in macros.items() if name in used}


def block_names(given: list[str] | None, params: Params, tuning: bool) -> list[str]:
    """Always three. When it tunes, Kernel Tuner also takes its usual names in another letter case."""
    with blaming("block_size_names"):
        util.check_block_size_names(given)
    usual = util.default_block_size_names
    if given is not None:
        return [*given, *usual[len(given) :]]
    other_case = {name.lower(): name for name in params if tuning}
    return [name if name in params else other_case.get(name, name) for name in usual]
