"""The decorator itself."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.api.parameters import Pointer, Struct, TensorMap, Variable
from tuner.doors.decorator.declaration import Extents, Texts, declare, name_of
from tuner.doors.decorator.function import Autotuned
from tuner.doors.decorator.shape_tuning import Settings
from tuner.errors import BadInput
from tuner.search.budget import choose_budget
from tuner.workspace import PathLike, Workspace


def autotune(
    source: PathLike,
    *,
    parameters: str | Sequence[str | TensorMap | Pointer | Struct | Variable],
    block: Extents,
    grid: Extents,
    knobs: Mapping[str, Sequence[int | float | str]] | None = None,
    shapes: Mapping[str, Extents] | None = None,
    entry: str | None = None,
    outputs: Texts | None = None,
    rules: Texts = (),
    shared_bytes: str | int = 0,
    flags: Texts = (),
    include_folders: PathLike | Sequence[PathLike] = (),
    scopes: Mapping[str, Texts] | None = None,
    fill: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    as_given: Texts = (),
    backward: Callable[..., Any] | None = None,
    budget: str | int = "10s",
    check_each_shape: bool = True,
    profile: bool = False,
    keep_data: bool = False,
    quiet: bool = False,
    device: int = 0,
    workspace: PathLike = ".",
) -> Callable[[Callable[..., Any]], Autotuned]:
    """Replaces a function with a CUDA kernel, which is tuned at each new shape and checked against that function.

    `source` is a path or the text. `parameters` are the kernel's, in order: the function's arguments, `outputs`
    (by default `out`, which is what it returns), and the dimensions that `shapes` names. Finalists also get
    made-up values of each argument that `as_given` does not name. `backward` takes the outputs' gradients and the
    arguments, and returns a gradient for each float tensor; by default the body is differentiated. `keep_data` keeps
    the arrays of each shape's first call in a private file, for `tuner bench` and `tuner profile`.
    """
    kernel: dict[str, Any] = {"parameters": parameters, "block": block, "grid": grid, "knobs": knobs, "shapes": shapes}
    kernel |= {"entry": entry, "outputs": outputs, "rules": rules, "shared_bytes": shared_bytes, "flags": flags}
    kernel |= {"fill": fill, "rtol": rtol, "atol": atol, "as_given": as_given}
    kernel |= {"include_folders": include_folders, "scopes": scopes}
    place = Workspace.at(Path(workspace).absolute())  # The program may change its folder before the first call.
    settings = Settings(
        place, choose_budget("normal", str(budget)), device, profile, quiet, check_each_shape, keep_data
    )

    def decorate(body: Callable[..., Any]) -> Autotuned:
        try:
            if not (backward is None or callable(backward)):
                raise BadInput("backward must be a function.")
            return Autotuned(body, declare(body, source, kernel), settings, backward)
        except BadInput as error:
            raise BadInput(f"autotune of {name_of(body)}: {error}") from error.__cause__

    return decorate
