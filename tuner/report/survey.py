"""A survey of a program, as an article."""

from collections.abc import Sequence

from tuner.errors import shorten
from tuner.report import survey_tables as tables
from tuner.report.document import Article, Block, Cell, Figure, Row, Section, Table, Text, Timeline
from tuner.report.survey_tables import SHAPE_ALIGN, SHAPE_HEADER, counted, duration
from tuner.store.survey import Survey, SurveyedKernel

_MOST_KERNELS = 40
_MOST_SHAPES = 8  # Of each kernel.
_PERIODS = 10  # Of a timeline, where it is a table.
_LONGEST_TITLE = 100
_HOW = (
    "A share is of all kernels' time. Registers and theoretical occupancy are those of the shape that takes the most "
    "time. A tunable kernel's __global__ function is in the folder from which the program ran."
)


def survey_article(survey: Survey) -> Article:
    shown = survey.kernels[:_MOST_KERNELS]
    overview: list[Block] = [_kernel_table(shown)]
    if rest := survey.kernels[_MOST_KERNELS:]:
        overview.append(Text(f"{tables.the_rest(rest)} For all:", "tuner report survey --format csv"))
    overview += [Text(_HOW, soft=True), *(Text("Next:", command) for command in survey.next_commands)]
    sections = [Section("", overview), Section("Timeline", _timelines(survey))]
    savings = tables.savings_table(survey)
    if savings.rows:
        sections.insert(1, Section("How much is left", [savings]))
    if survey.copies or survey.fills:
        sections.append(Section("Copies and fills", [tables.memory_table(survey)]))
    sections.append(Section("Shapes", [_shape_table(shown)]))
    sections.append(Section("The run", [Text("Command:", survey.command), Text(tables.outcome(survey))]))
    gpus = ", ".join(dict.fromkeys(gpu.name for gpu in survey.gpus))
    subtitle = f"{gpus}; {counted(len(survey.programs), 'process', 'processes')}; {survey.started[:10]}"
    title = f"Survey of {shorten(survey.command, _LONGEST_TITLE)}"
    return Article(title, subtitle, sections, _figures(survey), survey.warnings)


def _figures(survey: Survey) -> list[Figure]:
    launches = sum(kernel.launches for kernel in survey.kernels)
    time_ns = sum(kernel.time_ns for kernel in survey.kernels)
    idle_ns = sum(gpu.idle_ns for gpu in survey.gpus)
    span_ns = sum(gpu.span_ns for gpu in survey.gpus)
    return [
        Figure(duration(time_ns), f"in {counted(len(survey.kernels), 'kernel')}"),
        Figure(f"{launches:,}", "launch" if launches == 1 else "launches"),
        Figure(f"{idle_ns / max(span_ns, 1):.0%}", "idle"),
        Figure(f"{sum(kernel.share for kernel in survey.kernels if kernel.tunable):.0%}", "in tunable kernels"),
    ]


def _kernel_table(kernels: Sequence[SurveyedKernel]) -> Table:
    rows: list[Row] = [
        [
            Cell(kernel.name, code=True),
            Cell(f"{kernel.share:.1%}", bar=kernel.share, strong=kernel.tunable),
            duration(kernel.time_ns),
            f"{kernel.launches:,}",
            *tables.shape_cells(kernel.shapes[0])[2:],
            tables.origin(kernel),
        ]
        for kernel in kernels
    ]
    return Table(["Kernel", "Share", "Time", "Launches", *SHAPE_HEADER[2:], "From"], rows, f"<>>>{SHAPE_ALIGN[2:]}<")


def _shape_table(kernels: Sequence[SurveyedKernel]) -> Table:
    rows = list[Row]()
    for kernel in kernels:
        shown = kernel.shapes[:_MOST_SHAPES]
        is_all = sum(shape.launches for shape in shown) == kernel.launches
        rows.append([kernel.name if is_all else f"{kernel.name}: {len(shown)} of {tables.shape_count(kernel)} shapes"])
        rows += [
            [
                *tables.shape_cells(shape),
                "n/a" if shape.waves is None else f"{shape.waves:,.2f}",
                f"{shape.static_shared_bytes + shape.shared_bytes:,}",
                f"{shape.launches:,}",
                f"{shape.in_graphs:,}",
                duration(shape.typical_ns),
                duration(shape.time_ns),
            ]
            for shape in shown
        ]
    header = [*SHAPE_HEADER, "Waves", "Shared bytes", "Launches", "In graphs", "Median", "Time"]
    return Table(header, rows, f"<{SHAPE_ALIGN[1:]}>>>>>>")


def _timelines(survey: Survey) -> list[Block]:
    ticks = ["0", *(duration(survey.span_ns * tick / _PERIODS) for tick in range(1, _PERIODS + 1))]
    blocks = list[Block]()
    for gpu, sentence in zip(survey.gpus, tables.idle_sentences(survey), strict=True):
        lanes = [(lane.name, lane.shares) for lane in gpu.timeline]
        blocks += [Text(sentence), Timeline("How much of the time each was running", lanes, ticks)]
    return blocks
