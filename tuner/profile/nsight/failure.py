"""Why ncu failed, and the way out."""

from tuner.errors import TunerError

PERMISSION_REMEDY = (
    "Run as root (in a container, add --cap-add SYS_ADMIN), or have an administrator put "
    "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/ and reboot."
)


class NsightError(TunerError):
    """No counters. The message says how to get them."""


def explain_failure(log: str) -> str:
    if "ERR_NVGPUCTRPERM" in log:
        return f"this user may not read the GPU's counters (ERR_NVGPUCTRPERM). {PERMISSION_REMEDY}"
    if "resource was unavailable" in log or "ResourceUnavailable" in log:
        return "another program holds the GPU's counters. If it is DCGM, run `dcgmi profile --pause` first."
    lines = [line.strip() for line in log.splitlines() if line.strip() and not line.startswith("==PROF==")]
    errors = [line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")]
    own = [line for line in lines if not line.startswith("==")]
    return "ncu failed: " + " ".join([*errors[:2], *own[-1:]] or lines[-1:] or ["it printed nothing."])[:500]
