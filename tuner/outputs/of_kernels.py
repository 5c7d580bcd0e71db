"""What the writer of outputs must know of kernels."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tuner.model.kernel import Kernel
from tuner.model.tunable import Tunable
from tuner.outputs.writer import Writer
from tuner.workspace import Workspace


def writer_for(
    workspace: Workspace, kernels: Sequence[Tunable], inputs: Iterable[Path] = (), data: Iterable[Path] = ()
) -> Writer:
    """For outputs that are made from those kernels. `inputs` and `data` are further files, as for a Writer."""
    with_source = [kernel for kernel in kernels if isinstance(kernel, Kernel)]
    sources = [path for kernel in with_source for path in kernel.files]
    named = [path for kernel in with_source for path in kernel.data_files()]
    return Writer(workspace, [*sources, *inputs], [*named, *data])
