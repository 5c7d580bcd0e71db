"""Trees of sources, and kernels as they are stored after being tuned in one."""

import subprocess
from pathlib import Path

from tuner.doors.program.knob_options import locate_knobs, parse_knobs
from tuner.doors.program.source_tree import source_files
from tuner.model.expr import constant
from tuner.model.fixed_size import fixed_dimensions
from tuner.model.kernel import Kernel, LaunchSpec
from tuner.model.problem import Problem
from tuner.model.space import Space

APPLIERS = {"git": ["git", "apply"], "patch": ["patch", "-p1", "--fuzz=0", "-i"]}


def write_tree(root, files):
    for name, content in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(content.encode() if isinstance(content, str) else content)


def program_kernel(*knobs, root=Path(), commands=(), fingerprint="python-code.here"):
    found, source = locate_knobs(parse_knobs(knobs), source_files(root), commands, "scale", root)
    return Kernel(
        name="scale",
        reference="scale",
        fingerprint=fingerprint,
        space=Space(found, (), {}),
        dimensions=fixed_dimensions({"size": 4096}),
        only_at=Problem((("size", 4096),)),
        source="",
        sources={},
        arguments=(),
        launches=(LaunchSpec("_Z5scalePf", (), (constant(128),), (constant(32),)),),
        program=source,
    )


def apply_patch(patch, root=".", tool="git"):
    command = [*APPLIERS[tool], Path(patch).absolute()]
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
