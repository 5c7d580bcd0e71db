"""A survey in words and tables, for the terminal and the report alike."""

from collections.abc import Sequence

from tuner.profile.share import LIMIT_NAMES
from tuner.report.document import Cell, Row, Table
from tuner.store.survey import Dim3, GpuUse, LaunchShape, Survey, SurveyedKernel

SHAPE_HEADER = ("Grid", "Block", "Registers", "Occupancy", "Limited by")
SHAPE_ALIGN = ">>>><"


def duration(time_ns: float) -> str:
    return _scaled(time_ns, ("ns", "us", "ms", "s"))


def byte_size(count: int) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def _scaled(value: float, units: Sequence[str]) -> str:
    """To three digits, in the first of units that are a thousand apart in which it is below 1,000."""
    for unit in units:
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value * 1000:,.0f} {units[-1]}"


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def outcome(survey: Survey) -> str:
    if survey.exit_status is None:
        return "The program was stopped, so its last moments are left out."
    return f"The program ended with exit status {survey.exit_status}."


def idle_share(gpu: GpuUse) -> float:
    return gpu.idle_ns / gpu.span_ns if gpu.span_ns else 0.0


def gpu_names(survey: Survey) -> list[str]:
    """Numbered, if there are several."""
    return [f"{gpu.name} #{number}" if survey.gpus[1:] else gpu.name for number, gpu in enumerate(survey.gpus, 1)]


def idle_sentences(survey: Survey) -> list[str]:
    return [
        f"{name} stood idle for {duration(gpu.idle_ns)} ({idle_share(gpu):.1%}) of the {duration(gpu.span_ns)} "
        "from its first work to its last."
        for name, gpu in zip(gpu_names(survey), survey.gpus, strict=True)
    ]


def origin(kernel: SurveyedKernel) -> str:
    source = kernel.sources[0] if kernel.sources else ""
    if kernel.sources[1:]:
        source += " or elsewhere"
    if kernel.tunable:
        return f"tunable: {source}"
    if kernel.generator:
        return f"generated: {', '.join(filter(None, [kernel.generator, source]))}"
    return f"library: {kernel.library}" if kernel.library else "no source here"


def shape_cells(shape: LaunchShape) -> list[str]:
    occupancy = "n/a" if shape.occupancy is None else f"{shape.occupancy:.0f}%"
    return [_dimensions(shape.grid), _dimensions(shape.block), str(shape.registers), occupancy, _limit(shape)]


def _limit(shape: LaunchShape) -> str:
    """Nothing limits a full SM. A grid that leaves over half of the GPU's room empty is the tighter limit."""
    if shape.waves is not None and shape.waves < 0.5:
        return "small grid"
    return "" if shape.occupancy == 100 else shape.occupancy_limit or ""


def _dimensions(sizes: Dim3) -> str:
    used = 3 if sizes[2] > 1 else 2 if sizes[1] > 1 else 1
    return "x".join(map(str, sizes[:used]))


def shape_count(kernel: SurveyedKernel) -> str:
    is_all = sum(shape.launches for shape in kernel.shapes) == kernel.launches
    return f"{len(kernel.shapes):,}{'' if is_all else '+'}"


def the_rest(kernels: Sequence[SurveyedKernel]) -> str:
    share = sum(kernel.share for kernel in kernels)
    return f"{counted(len(kernels), 'more kernel')} took {share:.1%}."


def savings_table(survey: Survey) -> Table:
    """The kernels with a share of the ceiling, by the time that could be saved."""
    rows: list[Row] = [
        [
            duration(kernel.savable_ns or 0),
            Cell(f"{kernel.share_of_ceiling:.0%}", bar=kernel.share_of_ceiling),
            LIMIT_NAMES.get(kernel.limit or "", ""),
            Cell(kernel.name, code=True),
        ]
        for kernel in sorted(survey.kernels, key=lambda one: -(one.savable_ns or 0))
        if kernel.share_of_ceiling is not None
    ]
    return Table(["Could save at most", "Share of the ceiling", "Set by", "Kernel"], rows, ">><<")


def memory_table(survey: Survey) -> Table:
    rows: list[Row] = [
        [
            Cell(one.direction),
            f"{one.count:,}",
            byte_size(one.bytes),
            duration(one.time_ns),
            "n/a" if one.bytes_per_second is None else f"{one.bytes_per_second / 1e9:,.1f} GB/s",
        ]
        for one in (*survey.copies, *filter(None, [survey.fills]))
    ]
    return Table(["Copies and fills", "Count", "Bytes", "Time", "Speed"], rows, "<>>>>")
