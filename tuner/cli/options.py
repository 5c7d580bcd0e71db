"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Kernel = Annotated[str, Argument(metavar="KERNEL", help="A built-in name, or the path of a template or capture.")]
OptionalKernel = Annotated[str | None, Argument(metavar="KERNEL", help="A built-in name, or a template's path.")]
Kernels = Annotated[list[str] | None, Argument(metavar="KERNEL", help="Built-in names or paths of templates.")]
Variants = Annotated[
    list[str] | None,
    Argument(
        metavar="VARIANT",
        help="best, a preset, knob=value,... or a mix such as best,block_size=512. Default: best and the presets.",
    ),
]
Workspace = Annotated[Path, Option("--workspace", metavar="DIR", help="The folder for results, reports and kernels.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout, and all else on stderr.")]
Device = Annotated[int | None, Option("--device", metavar="N", help="The GPU, as CUDA numbers them. Default: 0.")]
Size = Annotated[str | None, Option("--size", metavar="SIZE", help="Short for --problem size=SIZE, such as 256MiB.")]
Problem = Annotated[list[str] | None, Option("--problem", metavar="NAME=VALUE", help="A dimension of the problem.")]
Require = Annotated[list[str] | None, Option("--require", metavar="TAG", help="Admit only variants with this tag.")]
ConstantTime = Annotated[bool, Option("--constant-time", help="Short for --require constant-time.")]
AllowTimingLeaks = Annotated[
    bool, Option("--allow-timing-leaks", help="Let a kernel with secrets use variants that are not timing-safe.")
]
Unchecked = Annotated[bool, Option("--unchecked", help="Give a variant even if it has not passed the checks.")]
WarmCache = Annotated[bool, Option("--warm-cache", help="Let data stay in the L2 between timed launches.")]
Objective = Annotated[
    str | None, Option("--objective", metavar="NAME", help="time, energy, or one that the results have stored.")
]
MaxVariants = Annotated[
    int | None, Option("--max-variants", metavar="N", help="The most that one export chooses among by size.")
]
Knob = Annotated[list[str] | None, Option("--knob", metavar="NAME=A,B", help="A knob of the program. Default: found.")]
Rule = Annotated[list[str] | None, Option("--rule", metavar="EXPR", help="What the program's knobs must satisfy.")]
NoBaselines = Annotated[bool, Option("--no-baselines", help="Skip the template's baselines.")]
Jobs = Annotated[int | None, Option("--jobs", metavar="N", help="Compilers at once. Default: the usable cores.")]
Seed = Annotated[int, Option("--seed", metavar="N", help="Seeds the inputs and the search.")]
Arch = Annotated[str | None, Option("--arch", metavar="ARCH", help="An architecture, such as sm_90.")]
Output = Annotated[str | None, Option("--output", "-o", metavar="PATH", help="The file, or a folder for it.")]
ReportFormat = Annotated[
    str | None, Option("--format", metavar="html|md|csv|tex", help="Default: the output's suffix, or else html.")
]
Metrics = Annotated[list[str] | None, Option("--metrics", metavar="NAME,...", help="More of Nsight Compute's metrics.")]

HERE = Path()
