from tuner.cli import options
from tuner.cli.output import Printer


def command(
    kernel: options.Kernel,
    variants: options.Variants = None,
    device: options.Device = None,
    size: options.Size = None,
    problem: options.Problem = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Compare variants under Nsight Compute."""
    from tuner.api.profile import profile
    from tuner.cli.progress import showing_progress
    from tuner.nsight.metrics import rows

    printer = Printer(as_json)
    with showing_progress(printer) as listener:
        result = profile(
            kernel, *variants or [], workspace=workspace, device=device, size=size, problem=problem or [], jobs=jobs,
            seed=seed, listener=listener,
        )  # fmt: skip
    columns = [rows(counters) for counters in result.profiles]
    body = [[label, *(column[label] for column in columns)] for label in columns[0]]
    printer.table([["", *result.variants], *body], "<" + ">" * len(columns))
    printer.line(f"Wrote {result.report}")
    printer.document(result)
