"""Keeps the recordings through an edit that changes nothing that they timed. It needs no GPU.

python tests/benchmarks/carry.py CHECKOUT

CHECKOUT is this project before the edit. A stale recording gets today's fingerprint only if its kernel's arguments,
inputs and right answers are as they were, and each of its variants has the same compiled code and launches in both.
That is the rule by which `tuner tune` keeps a time after an edit. Any other recording is named, and needs record.py.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from tuner.compile.arch import ARCHITECTURES
from tuner.compile.pool import CompilePool
from tuner.device.interface import CUDA, Gpu
from tuner.device.replies import PreparedCases
from tuner.doors.template.catalog import load_kernel
from tuner.doors.template.fingerprint import fingerprint_of
from tuner.errors import BadInput
from tuner.measure.identity import TrialIdentity
from tuner.model.problem import Problem
from tuner.store.records import Setup

RECORDED = Path(__file__).resolve().parents[2] / "results/recorded"


def records_of(path):
    """Each is a kind and its values."""
    return [next(iter(json.loads(line).items())) for line in path.read_text().splitlines()]


def first_setup(records):
    return next(values for kind, values in records if kind == "setup")


def variants_in(records):
    return sorted({values["variant"] for kind, values in records if kind == "trial"})


def digest_of_cases(kernel, problems):
    """The work, inputs and right answers at each problem, and those of its edge cases."""
    workload = kernel.workload()
    found = hashlib.sha256()
    for problem in problems:
        rng = np.random.default_rng(0)
        found.update(f"{workload.work(problem)} {workload.unit(problem)}".encode())
        for case in chain([workload.case(problem, rng)], workload.edge_cases(problem, rng)):
            found.update(repr([case.problem.items, sorted(case.parameters.items())]).encode())
            for data in chain(map(case.given, kernel.given_arrays), (piece.data for piece in case.expected())):
                found.update(data)
    return found.hexdigest()


def what_was_timed(records, pool):
    """By the templates of the `tuner` that is imported: a digest of each variant's work, and its fingerprint."""
    setup = Setup(**first_setup(records))
    if pool.identity != setup.compiler:
        sys.exit(f"The recordings are of {setup.compiler}, and this is {pool.identity}.")
    kernel = load_kernel(setup.kernel)
    sizes = sorted({values["problem"] for kind, values in records if kind == "setup"})
    problems = tuple(map(Problem.parse, sizes))
    without_code = replace(kernel, sources={kernel.source: ""}, launches=())
    cases = fingerprint_of(without_code, script="") + digest_of_cases(kernel, problems)
    gpu = Gpu(setup.gpu, ARCHITECTURES[setup.arch], setup.sm_count, 0, 0, setup.driver)
    identity = TrialIdentity(kernel, gpu, setup, PreparedCases(setup.work, setup.unit, "", {}, problems, cases))
    variants = {text: kernel.space.parse(text) for text in variants_in(records)}
    binaries = {text: pool.submit_variant(kernel, variant, setup.arch) for text, variant in variants.items()}
    digests = {text: identity.digest(variant, binaries[text].result()) for text, variant in variants.items()}
    return {"fingerprint": kernel.fingerprint, "digests": digests}


def described(path):
    with CompilePool(CUDA.compiler) as pool:
        return what_was_timed(records_of(path), pool)


def described_in(checkout, path):
    command = [sys.executable, __file__, checkout, "--describe", path]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.run(command, env=environment, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout)


def objection(recorded_fingerprint, before, now):
    """Why the times do not hold today, or nothing."""
    if before["fingerprint"] != recorded_fingerprint:
        return "it is stale in the checkout too"
    changed = [text for text, digest in before["digests"].items() if digest != now["digests"][text]]
    return f"{len(changed)} of {len(now['digests'])} variants have changed, such as {changed[0]}" if changed else ""


def restamped(records, kernel):
    """A new knob's default becomes part of each variant's name."""
    lines = [json.dumps(dict(records[:1]))]
    for kind, values in records[1:]:
        names = {key: str(kernel.space.parse(values[key])) for key in ("variant", "rival") if key in values}
        stamp = {"fingerprint": kernel.fingerprint} if kind == "setup" else {}
        lines.append(json.dumps({kind: values | names | stamp}, separators=(",", ":")))
    return "\n".join(lines) + "\n"


def main(checkout):
    refused = 0
    for path in sorted(RECORDED.glob("*.jsonl")):
        records = records_of(path)
        setup = first_setup(records)
        kernel = load_kernel(setup["kernel"])
        if kernel.fingerprint == setup["fingerprint"]:
            continue
        try:
            now = described(path)
        except BadInput as error:  # A knob or a value is gone.
            reason = str(error).rstrip(".")
        else:
            reason = objection(setup["fingerprint"], described_in(checkout, path), now)
        if reason:
            refused += 1
            print(f"{path.name} needs a GPU: {reason}.", flush=True)
        else:
            path.write_text(restamped(records, kernel))
            print(f"{path.name} is kept: its {len(variants_in(records))} variants are unchanged.", flush=True)
    return 1 if refused else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=lambda text: Path(text).resolve())
    parser.add_argument("--describe", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.describe:
        print(json.dumps(described(options.describe)))
    else:
        sys.exit(main(options.checkout))
