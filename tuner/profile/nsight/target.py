"""The program that ncu watches: it launches each variant once, from binaries compiled beforehand."""

import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

from tuner.compile.program import Binary
from tuner.errors import TunerError
from tuner.model.problem import Problem
from tuner.model.space import Variant
from tuner.model.workload import Workload


@dataclass(frozen=True)
class Job:
    """All that this program needs, pickled by its parent."""

    device_class: str
    device: int
    workload: Workload
    problem: Problem
    seed: int
    checks: Binary
    entrants: tuple[tuple[Variant, Binary], ...]


def main(job_file: Path) -> None:
    from tuner.device.worker import GpuWorker

    sys.stdin.read()  # It ends when the GPU is ours, and the job is written.
    job: Job = pickle.loads(job_file.read_bytes())  # Our parent wrote it, in a private folder.
    worker = GpuWorker(job.device_class, job.device)
    worker.begin(job.workload, job.checks)
    worker.prepare(job.problem, job.seed)
    worker.launch_once(job.entrants)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except TunerError as error:
        sys.exit(str(error))
