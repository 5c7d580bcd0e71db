"""Whether a program's plain C++ files see a header, since only its CUDA files know the GPU they are built for."""

from collections.abc import Collection
from pathlib import Path

from tuner.doors.program.file_kinds import is_unit
from tuner.doors.program.includes import IncludeGraph, included_by
from tuner.doors.program.source_tree import source_files


def only_cuda_reads(root: Path, files: Collection[str]) -> bool:
    """False where there is a doubt. Where `root` is not the program's tree, only a .cu file leaves none."""
    if not all((root / file).is_file() for file in files):
        return all(file.endswith(".cu") for file in files)
    includes = {root / name: included_by(text) for name, text in source_files(root).items()}
    graph = IncludeGraph(includes, {path: path.resolve() for path in includes if path.is_symlink()})
    return all({path.suffix for path in graph.reaching([root / file]) if is_unit(path)} == {".cu"} for file in files)
