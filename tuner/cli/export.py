from typing import Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variant: Annotated[str, Argument(metavar="VARIANT", help="best, a preset, or knob=value,...")] = "best",
    arch: Annotated[
        list[str] | None, Option("--arch", metavar="ARCH", help="Repeat it for several. Default: this GPU.")
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="header|cubin|patch|wisdom|t4|results", help="Default: header, or for a program patch."),
    ] = None,
    output: options.Output = None,
    size: options.Size = None,
    problem: options.Problem = None,
    require: options.Require = None,
    constant_time: options.ConstantTime = False,
    allow_timing_leaks: options.AllowTimingLeaks = False,
    unchecked: options.Unchecked = False,
    objective: options.Objective = None,
    max_variants: options.MaxVariants = None,
    namespace: Annotated[str, Option(metavar="NAME", help="The C++ namespace of the function.")] = "tuned",
    split: Annotated[bool, Option("--split", help="A plain .h and a .cu, for callers built without nvcc.")] = False,
    example: Annotated[bool, Option("--example", help="A CMake project that checks and times it.")] = False,
    verify: Annotated[bool, Option("--verify", help="Build and run that project. This needs a GPU.")] = False,
    with_data: Annotated[
        bool, Option("--with-data", help="Put the template's own data in the manifest or the example.")
    ] = False,
    guard: Annotated[bool, Option("--guard", help="A patch that chooses its values by architecture.")] = False,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Write a tuned kernel, or the results, to take away. Needs no GPU."""
    from tuner.api.export import USUAL_FORMAT, export

    made = export(
        kernel,
        variant,
        workspace=workspace,
        arch=arch or [],
        format=USUAL_FORMAT if format is None else format,
        output=output,
        size=size,
        problem=problem or [],
        require=require or [],
        constant_time=constant_time,
        allow_timing_leaks=allow_timing_leaks,
        unchecked=unchecked,
        objective=objective,
        namespace=namespace,
        split=split,
        example=example,
        verify=verify,
        with_data=with_data,
        guard=guard,
        listener=Printer(on_stderr=True),
        max_variants=max_variants,
    )
    printer = Printer(as_json)
    paths = [made.path] if example or verify else [*made.files, *made.selection_files]
    printer.wrote(*paths)
    printer.lines(made.notes)
    facts = {key: getattr(made, key) for key in ("files", "notes", "verified", "selection_files")}
    printer.document({"path": made.path if made.files else None, **facts})
