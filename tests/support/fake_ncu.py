"""Stands in for ncu. It runs the target, and reports each launch with as many conflicts as the toy's `speed`.

FAKE_NCU makes it fail as the real one can: forbidden, hangs or garbage. With "no input" it keeps its standard input
from the target, as a wrapper may. The source pages of a report are the files beside it.
"""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

arguments, mode = sys.argv[1:], os.environ.get("FAKE_NCU")
if arguments == ["--version"]:
    print("Version 2025.3.1.0 (build 1)")
elif "--print-source" in arguments:
    page = Path(arguments[1]).with_name(arguments[arguments.index("--print-source") + 1].replace(",", "_") + ".csv")
    print(page.read_text() if page.exists() else "")
elif "--import" in arguments:
    print(Path(arguments[1]).read_text())
elif mode == "forbidden":
    sys.exit("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission")
elif mode == "hangs":
    time.sleep(60)
else:
    from tuner.model.plan import CallPlan  # Most calls need neither, and they take most of a call's time.
    from tuner.profile.nsight.ncu import label_of

    assert arguments[arguments.index("--clock-control") + 1] == "none"
    with Path("starts.txt").open("a") as starts:
        print("started", file=starts)
    Path("metrics.txt").write_text(arguments[arguments.index("--metrics") + 1])
    export = arguments.index("--export")
    subprocess.run(arguments[export + 2 :], check=True, stdin=subprocess.DEVNULL if mode == "no input" else None)
    names = "memory_l1_wavefronts_shared,memory_l1_wavefronts_shared_ideal,sm__speed.sum,gpu__time_duration.sum"
    lines, job = [f"ID,Kernel Name,{names}", ",,x,x,x,ns"], pickle.loads(Path(arguments[-1]).read_bytes())
    for variant, _ in reversed(job.entrants):
        speed = variant.values.get("speed", 0)
        for place, launch in enumerate(CallPlan.of(job.workload.kernel, variant).launches, 1):
            name = f"{launch.entry.partition('<')[0]}_{label_of(variant)}"
            if job.workload.kernel.machine_code:
                assert arguments[arguments.index("--kernel-name-base") + 1] == "mangled"
                name = arguments[arguments.index("--kernel-name") + 1]
            lines.append(f"{len(lines) - 2},{name},{100 + speed},100,{speed},{1000 * place}")
    Path(arguments[export + 1]).write_text("nonsense" if mode == "garbage" else "\n".join(lines))
