"""A script that stands in for nvcc in a variant's build, and makes the same code for one GPU with less work.

It leaves out other GPUs' architectures, and does not compile a source again if all that it reads is unchanged.
A command that it does not wholly understand goes to nvcc as it is. It imports nothing of ours, to start quickly.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_GENCODE = re.compile(r"(?:-gencode|--generate-code)[= ](.*)", re.S)
_TARGET = re.compile(r"\b(sm|compute|lto)_(\d+)")
_ARCH_LIST = re.compile(r"-D__CUDA_ARCH_LIST__=([\d,]+)")
_PROBES = {"-v", "--verbose", "-dryrun", "--dryrun"}  # Whoever gives these reads what nvcc does.

_WITH_VALUE = (
    "-o|--output-file|-I|--include-path|-isystem|--system-include|-D|--define-macro|-U|-L|--library-path|-l|--library"
    "|-include|--pre-include|-arch|--gpu-architecture|-code|--gpu-code|-gencode|--generate-code|-std|--std|-ccbin"
    "|--compiler-bindir|-Xcompiler|--compiler-options|-Xptxas|--ptxas-options|-Xlinker|--linker-options|-Xcudafe"
    "|-Xfatbin|-maxrregcount|--maxrregcount|-t|--threads|-cudart|--cudart|-rdc|--relocatable-device-code|-Werror"
    "|--Werror|--?default-stream|--?diag-suppress|--?ftz|--?fmad|--?prec-div|--?prec-sqrt|-optf|--options-file"
)
_OUTPUT = re.compile(r"(?:-o|--output-file)[= ](.*)", re.S)
_ONLY_COMPILES = {"-c", "--compile", "-dc", "--device-c"}
# Options that make no other file, and read none but those that the preprocessor lists.
_PLAIN = re.compile(
    rf"(?!-optf|--options-file)({_WITH_VALUE})[= ].*|-[IDUL].+|-l(?!ib$|ink$|to).+|-O\d|-t\d+|-[gGw]|-m64|--?shared"
    r"|--?use_fast_math|-lineinfo|--generate-line-info|--?(expt-[\w-]+|extended-lambda|extra-device-vectorization|restrict)"
    r"|--?(Wno-[\w-]+|allow-unsupported-compiler|forward-unknown-to-host-\w+|res(ource)?-usage)",
    re.S,
)
_HOST_USES_FILES = re.compile(r"(-Xcompiler|--compiler-options).*(@|-M|-fprofile|coverage|-save-temps|-gsplit|-specs)")
_SOURCE = re.compile(r"[^-].*\.(cu|cpp|cc|cxx|c)")
_LINKED = re.compile(r"[^-].*\.(o|a|so)")
_UNREAD_VARIABLES = ("MAKEFLAGS", "MFLAGS", "OLDPWD", "_")

Option = tuple[str, ...]  # A word of the command, with its value if that is the next word.


class Nvcc(NamedTuple):
    program: str
    called_as: str  # It finds its toolkit from this.

    def run(self, options: list[Option]) -> int:
        return subprocess.call(self._command(options), executable=self.program, close_fds=False)

    def steps(self, options: list[Option]) -> str:
        command = self._command([("-dryrun",), *options])
        return os.fsdecode(subprocess.run(command, executable=self.program, capture_output=True, check=False).stderr)

    def _command(self, options: list[Option]) -> list[str]:
        return [self.called_as, *(word for option in options for word in option)]


def parsed(words: list[str]) -> list[Option]:
    rest = iter(words)
    return [(word, next(rest, "")) if re.fullmatch(_WITH_VALUE, word) else (word,) for word in rest]


def for_one_gpu(options: list[Option], capability: int) -> list[Option]:
    """Without each -gencode whose code that GPU would not load. All stay unless it has machine code among them."""
    targets = dict[Option, list[tuple[str, str]]]()
    for option in options:
        text = " ".join(option)
        if _GENCODE.fullmatch(text):
            targets[option] = _TARGET.findall(text)
        elif re.match(r"-(arch|code|-gpu-|-?dlto|-dlink-time)", text) or text in _PROBES or _hides_targets(text):
            return options
    real = {int(number) for found in targets.values() for kind, number in found if kind == "sm"}
    loaded = real & {capability} or {number for number in real if number // 10 == capability // 10}
    has_lto = any(kind == "lto" for found in targets.values() for kind, _ in found)
    if has_lto or not any(number <= capability for number in loaded):
        return options
    others = {option for option, found in targets.items() if loaded.isdisjoint(int(number) for _, number in found)}
    return [option for option in options if option not in others]


def _hides_targets(option: str) -> bool:
    match = re.fullmatch(r"(?:-optf|--options-file)[= ](.*)", option)
    try:
        return bool(match and re.search(rb"sm_|compute_|-arch|lto", Path(match[1]).read_bytes()))
    except OSError:
        return True


def _with_fewer_architectures(nvcc: Nvcc, options: list[Option], capability: int) -> list[Option]:
    """__CUDA_ARCH_LIST__ keeps its value, since CUB and Thrust choose their kernels, and name them, by it."""
    fewer = for_one_gpu(options, capability)
    listed = _ARCH_LIST.search(nvcc.steps(options)) if fewer != options else None
    if listed is None:
        return fewer
    value = listed[1].replace(",", r"\,")
    return [*fewer, ("-Xcompiler", f"-U__CUDA_ARCH_LIST__,-D__CUDA_ARCH_LIST__={value}")]


def _is_plain(option: Option) -> bool:
    text = " ".join(option)
    return bool(_PLAIN.fullmatch(text)) and not _HOST_USES_FILES.match(text)


def _run_by_source(nvcc: Nvcc, options: list[Option], cache: Path) -> int:
    sources = [option for option in options if len(option) == 1 and _SOURCE.fullmatch(option[0])]
    linked = [option for option in options if len(option) == 1 and _LINKED.fullmatch(option[0])]
    outputs = [option for option in options if _OUTPUT.fullmatch(" ".join(option))]
    modes = [option for option in options if option[0] in _ONLY_COMPILES]
    flags = [option for option in options if option not in sources + linked + outputs + modes]
    is_one_object = len(sources) == len(outputs) == len(modes) == 1 and not linked
    if not all(map(_is_plain, flags)) or not (is_one_object if modes else len(sources) > 1):
        return nvcc.run(options)

    objects = dict[Option, Option]()
    for source in sources:
        path = cache / f"{_digest(Path.cwd(), source, outputs)}.o"
        status = _compile(nvcc, [*flags, *(modes or [("-c",)]), source], path)
        if status:
            return status
        objects[source] = (str(path),)
    if not modes:
        return nvcc.run([objects.get(option, option) for option in options])
    shutil.copyfile(path, _OUTPUT.sub(r"\1", " ".join(outputs[0])))
    return 0


def _compile(nvcc: Nvcc, options: list[Option], path: Path) -> int:
    """Unless the object is there already, from the same command and the same contents of every file read."""
    rule = path.with_suffix(".d")
    record = path.with_suffix(".key")
    key = _key(nvcc, options, rule)
    if key and record.exists() and record.read_text() == key:
        return 0
    record.unlink(missing_ok=True)
    status = nvcc.run([*options, ("-o", str(path)), ("-MD",), ("-MF", str(rule)), ("-MT", "object")])
    if status == 0:
        record.write_text(_key(nvcc, options, rule))
    return status


def _key(nvcc: Nvcc, options: list[Option], rule: Path) -> str:
    """Empty if what the compiler reads is not known."""
    try:
        names = re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(rule.read_bytes()).partition(":")[2])
        contents = [Path(name.replace("\\ ", " ")).read_bytes() for name in names]
    except OSError:
        return ""
    if not contents or any(b".incbin" in content for content in contents):
        return ""
    variables = sorted(item for item in os.environ.items() if item[0] not in _UNREAD_VARIABLES)
    return _digest(nvcc, options, variables, [hashlib.sha256(content).digest() for content in contents])


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _note_sources(nvcc: Nvcc, options: list[Option], log: Path) -> None:
    """For nvcc_hook.py, a line for each with the options that it is compiled with."""
    words = [word for option in options for word in _expanded(option)]
    is_cuda = "-x" in words
    sources = [one[0] for one in options if _SOURCE.fullmatch(one[0]) and (is_cuda or one[0].endswith(".cu"))]
    called = shutil.which(nvcc.called_as) or nvcc.program
    with log.open("a") as file:
        file.writelines(
            json.dumps([str(Path(called).absolute()), str(Path.cwd()), one, words]) + "\n" for one in sources
        )


def _expanded(option: Option) -> list[str]:
    match = re.fullmatch(r"(?:-optf|--options-file)[= ](.*)", " ".join(option))
    try:
        return shlex.split(os.fsdecode(Path(match[1]).read_bytes())) if match else list(option)
    except (OSError, ValueError):
        return list(option)


def main(program: str, called_as: str, *words: str) -> int:
    del os.environ["TUNER_NVCC_SCRIPT"]  # From here on, the hook lets nvcc run.
    nvcc = Nvcc(program, called_as)
    options = parsed(list(words))
    added = parsed(" ".join(os.environ.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")).split())
    _note_sources(nvcc, [*options, *added], Path(os.environ["TUNER_NVCC_CACHE"], "calls"))
    if not all(map(_is_plain, added)) or any(re.search("sm_|compute_|-arch", " ".join(one)) for one in added):
        return nvcc.run(options)
    options = _with_fewer_architectures(nvcc, options, int(os.environ["TUNER_NVCC_CAPABILITY"]))
    return _run_by_source(nvcc, options, Path(os.environ["TUNER_NVCC_CACHE"]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
