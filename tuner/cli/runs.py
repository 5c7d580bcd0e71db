from tuner.cli import options
from tuner.cli.output import Printer


def command(workspace: options.Workspace = options.HERE, as_json: options.Json = False) -> None:
    """List past runs, with their ids."""
    from tuner.api.runs import runs

    printer, past = Printer(as_json), runs(workspace=workspace)
    if past:
        rows = [[run.id, run.started, run.status, run.seconds, run.trials, run.gpu, run.command] for run in past]
        printer.table([["id", "started", "status", "seconds", "trials", "GPU", "command"], *rows], "><<>><<")
    else:
        printer.line("Nothing has been run in this workspace.")
    printer.document(past)
