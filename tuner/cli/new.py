import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from tuner.cli import options
from tuner.cli.output import Printer


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to make.")],
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """Write a small working template to edit."""
    from tuner.api.new import new

    printer = Printer(as_json)
    files = new(folder)
    printer.wrote(*files)
    reference = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    printer.line(f"Edit them, and then:\n  tuner check {reference}\n  tuner tune {reference}")
    printer.document({"path": folder, "files": files})
