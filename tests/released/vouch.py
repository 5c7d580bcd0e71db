"""Keeps a release's results of the built-in kernels fresh, after an edit that left their machine code alone.

    git worktree add RELEASE COMMIT
    python tests/released/vouch.py RELEASE

It compiles variants that between them have every knob value, from the release's templates and from today's. Where
all code, launches and small cases are the same, it maps the release's fingerprints to today's. It needs no GPU.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.covering import covering

from tuner.compile.pool import CompilePool
from tuner.compile.program import program_for
from tuner.doors.template.catalog import builtin_kernels, load_kernel, read_template
from tuner.doors.template.released.successors import TABLE
from tuner.doors.template.workload import ScriptWorkload
from tuner.model.plan import CallPlan
from tuner.model.workload import known_answer


def released_kernels(checkout, scratch):
    """Each template gets that release's headers and other templates in its folder, where they hide today's."""
    for path in sorted(checkout.glob("templates/[!_]*/template.toml")):
        folder = shutil.copytree(path.parent, scratch / path.parent.name)
        shutil.copytree(checkout / "templates/include", folder, dirs_exist_ok=True)
        for other in checkout.glob("templates/[!_]*/template.toml"):
            if other != path:
                shutil.copytree(other.parent, folder / other.parent.name)
        yield from (load_kernel(f"{folder}:{name}") for name in read_template(folder).kernels)


def recorded_fingerprints(checkout, name):
    """A workload that borrows another gets today's here, so only these are sure to be what the release stored."""
    lines = (line for path in checkout.glob(f"results/recorded/{name}.*") for line in path.read_text().splitlines())
    return {json.loads(line)["setup"]["fingerprint"] for line in lines if line.startswith('{"setup"')}


def cases(kernel):
    workload = ScriptWorkload(kernel)
    known = known_answer(workload)
    plain = workload.case(known.problem, np.random.default_rng(0))
    given = [[case.given(array).tobytes() for array in kernel.given_arrays] for case in (known, plain)]
    return workload.work(kernel.problem()), given, plain.parameters, known.whole_outputs(), plain.whole_outputs()


def launches(kernel, variant):
    plan = CallPlan.of(kernel, variant).at(kernel.problem())
    return [(one.parameters, one.block, plan.shared(one), plan.grid(one, 132, 3)) for one in plan.launches]


def difference(pool, old, new):
    """The first thing that differs, if any does."""
    if old.fingerprint == new.fingerprint:
        return None
    if cases(old) != cases(new):
        return "its inputs, its answers or its work"
    for variant in covering(old.space):
        if (today := new.space.adopt(str(variant))) is None:
            return f"{variant}, which is gone"
        binaries = [pool.submit(program_for(*one, "sm_90")) for one in ((old, variant), (new, today))]
        if binaries[0].result().code != binaries[1].result().code or launches(old, variant) != launches(new, today):
            return f"the machine code or the launches of {variant}"
    return None


def vouch(checkout, table):
    """Updates `table`, and returns the names of the kernels that it cannot vouch for."""
    changed = []
    with tempfile.TemporaryDirectory() as scratch, CompilePool("tuner.compile.nvrtc:Nvrtc") as pool:
        for old in released_kernels(checkout, Path(scratch)):
            new = load_kernel(old.name) if old.name in builtin_kernels() else None
            row = table.pop(old.name, {"earlier": []})
            if what := difference(pool, old, new) if new else "its name":
                print(f"{old.name} differs in {what}.")
                changed.append(old.name)
                continue
            earlier = {*row["earlier"], row.get("today"), old.template.released_fingerprint, old.fingerprint}
            earlier |= recorded_fingerprints(checkout, old.name)
            earlier -= {None, new.fingerprint}
            if earlier or "today" in row:  # A kernel that never had another fingerprint needs no row.
                table[old.name] = {"earlier": sorted(earlier), "today": new.fingerprint}
    return changed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    table = json.loads(TABLE.read_text())
    changed = vouch(parser.parse_args().checkout, table)
    TABLE.write_text("{\n" + ",\n".join(f"  {json.dumps(n)}: {json.dumps(table[n])}" for n in sorted(table)) + "\n}\n")
    sys.exit(bool(changed))
