"""What `export` was asked for, and what it made."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.api import choose
from tuner.errors import BadInput
from tuner.spec.compiling import target_name
from tuner.spec.kernel import Kernel
from tuner.spec.problem import Problem
from tuner.spec.tunable import Tunable
from tuner.store.knowledge import Knowledge
from tuner.store.objective import AnyObjective
from tuner.store.records import format_throughput
from tuner.store.results import Best, Target
from tuner.workspace import PathLike, Workspace, write_file

Pick = tuple[Best, Target | None]


@dataclass(frozen=True)
class Verified:
    """The speed of an exported example, beside the tuned one."""

    throughput: float  # Of nvcc's code, which gave the known answer.
    tuned: float | None  # Of NVRTC's, if that was measured on this GPU model at this problem.
    unit: str


@dataclass(frozen=True)
class Exported:
    """The files that an export wrote."""

    path: Path  # The first file, or the example's folder.
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    verified: Verified | None = None


@dataclass(frozen=True)
class Job:
    """One export: of which kernel and variant, for which architectures, and to where."""

    knowledge: Knowledge
    variant: str
    archs: list[str]
    problem: Problem
    objective: AnyObjective
    workspace: Workspace
    output: PathLike | None
    options: dict[str, object]  # As the command line spells them.

    @property
    def kernel(self) -> Tunable:
        return self.knowledge.kernel

    def kernel_with_source(self) -> Kernel:
        if not isinstance(kernel := self.kernel, Kernel):
            raise BadInput(f"{kernel.name} is imported results, with no source. Use --format wisdom, t4 or results.")
        return kernel

    def targets(self) -> list[Target | None]:
        named = [choose.target(self.knowledge, name, None) for name in self.archs]
        return list(dict.fromkeys(named or [choose.local_target()]))

    def picks(self) -> list[Pick]:
        picks = []
        for target in self.targets():
            chosen, best = choose.to_ship(self.knowledge, self.variant, target, self.problem, self.objective)
            if target and (reason := choose.misfit(self.kernel, chosen, target.arch, self.problem)):
                raise BadInput(reason)
            picks.append((best, target))
        return picks

    def command(self, picks: Sequence[Pick]) -> str:
        suffix = self.kernel.arch_suffix if isinstance(self.kernel, Kernel) else ""
        named = [target_name(target.arch.capability, suffix) for _, target in picks if target and self.archs]
        options: dict[str, object] = {"arch": named}
        options |= choose.problem_option(self.kernel, self.problem) | self.options
        return choose.command_line("export", self.kernel, [self.variant], options)

    def write(self, usual: Path, text: str, *notes: str) -> Exported:
        path = write_file(self.workspace.output(self.output, usual), text)
        return Exported(path, (path,), notes)


def cautions(best: Best) -> list[str]:
    """What the user must be told of a variant that is exported."""
    needs = " and ".join(f"{name} to {size} bytes" for name, size in best.alignment.items())
    notes = [best.caution] if best.caution else []
    if needs:
        notes.append(f"{best.variant} needs more alignment than its template says, so callers must align {needs}.")
    return notes


def provenance(best: Best, arch: str | None) -> str:
    risk = f" It may be wrong: {best.risk}." if best.risk else ""
    if best.throughput is None:
        return risk.strip() or "Never measured or checked on a GPU."
    text = f"{format_throughput(best.throughput)} {best.unit} on {best.gpu} ({best.arch}), {best.problem}."
    if best.stale:
        text += " Stale: that was an earlier version of the template."
    return text + (f" Never run on {arch}." if arch and arch != best.arch else "") + risk
