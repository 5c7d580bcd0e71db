"""A tuned kernel, or the results, to take away."""

from functools import partial
from pathlib import Path

from tuner.api import choose
from tuner.doors.program.plain_cpp import only_cuda_reads
from tuner.errors import BadInput, unknown
from tuner.export.header import NAMESPACE
from tuner.export.job import Exported, Job
from tuner.export.names import check_namespace
from tuner.export.write_cubins import export_cubins
from tuner.export.write_patch import export_guarded_patch, export_patch
from tuner.export.write_results import export_results, export_t4, export_wisdom
from tuner.export.write_source import export_source
from tuner.measure.listener import Listener
from tuner.model.kernel import Kernel
from tuner.select.checked import CheckedResults, Checking
from tuner.select.leaders import check_objective
from tuner.select.named import check_variant_names
from tuner.select.objective import TIME
from tuner.select.query import VariantQuery
from tuner.select.target import for_installed_nvrtc
from tuner.workspace import PathLike, Workspace

_OF_RESULTS = {"wisdom": export_wisdom, "t4": export_t4, "results": export_results}
_EXPORTERS = {"cubin": export_cubins, "patch": export_patch, **_OF_RESULTS}
FORMATS = ("header", *_EXPORTERS)


class _NotGiven(str):
    """A default that can be told from the same text given by the caller."""


USUAL_FORMAT: str = _NotGiven("header")  # For a kernel that was tuned inside its program, it stands for a patch.


def export(
    kernel: PathLike,
    variant: str = "best",
    *,
    workspace: PathLike = ".",
    arch: choose.Texts = (),
    format: str = USUAL_FORMAT,
    output: PathLike | None = None,
    size: choose.Size = None,
    problem: choose.Problems = (),
    require: choose.Texts = (),
    constant_time: bool = False,
    objective: str | None = None,
    namespace: str = NAMESPACE,
    split: bool = False,
    example: bool = False,
    verify: bool = False,
    max_variants: int | None = None,
    allow_timing_leaks: bool = False,
    unchecked: bool = False,
    with_data: bool = False,
    guard: bool = False,
    listener: Listener | None = None,
) -> Exported:
    """For each `arch`, or else the GPU at hand. The keywords are the options of `tuner export`."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    check_namespace(namespace)
    of_headers = {"namespace": namespace != NAMESPACE and namespace, "split": split, "example": example or verify}
    if format != "header" and any(of_headers.values()):
        raise BadInput("--namespace, --split, --example and --verify go with --format header only.")
    if with_data and not (format == "cubin" or example or verify):
        raise BadInput("--with-data goes with --format cubin or --example.")
    place = Workspace.at(workspace)
    find = choose.with_results if format in _OF_RESULTS else choose.tunable
    named = choose.admitting(find(kernel, place), require, constant_time, allow_timing_leaks)
    if format is USUAL_FORMAT and isinstance(named, Kernel) and named.program and not any(of_headers.values()):
        format = "patch"
    if format in ("header", "cubin"):
        choose.refuse_a_program(named, f"exported as a {format}")
    if guard and format != "patch":
        raise BadInput("--guard goes with --format patch, for a kernel that was tuned inside its program.")
    loaded, wanted = choose.nearest(named, size, problem)
    given = choose.one_problem(named, size, problem)
    if isinstance(named, Kernel) and named.only_at is not None:
        loaded = choose.runnable(named, given)
        wanted = loaded.problem()
    check_variant_names(loaded, [variant])
    if format in ("t4", "results") and (variant != "best" or objective not in (None, TIME.name)):
        raise BadInput(f"--format {format} writes every trial, so it takes no variant and no --objective.")
    archs = [name for text in choose.as_list(arch) for name in text.split(",")]
    loaded = choose.for_archs(loaded, archs)
    if format == "cubin":  # A header is for the user's nvcc, and tests that itself.
        loaded = for_installed_nvrtc(loaded)
    query = VariantQuery(variant, wanted, objective, not given and format != "patch", max_variants)
    if max_variants and format not in ("header", "cubin"):
        raise BadInput("--max-variants goes with --format header or cubin.")
    options: dict[str, object] = {"objective": objective, "format": format != "header" and format}
    options |= {
        **of_headers,
        "max-variants": max_variants,
        "unchecked": unchecked,
        "with-data": with_data,
        "guard": guard,
    }
    checking = Checking(waived=unchecked, takes_named=variant != "best", listener=listener)
    with CheckedResults(loaded, place, checking=checking) as known:
        check_objective(objective, known.results)
        job = Job(known, query, archs, place, output, options, with_data)
        if format == "header":
            return export_source(job, namespace, split, example or verify, verify)
        if guard:
            return export_guarded_patch(job, partial(only_cuda_reads, Path()))
        return _EXPORTERS[format](job)
