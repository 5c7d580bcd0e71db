"""What a template may have left undeclared, going by how a variant failed."""

import re

from tuner.model.kernel import Kernel
from tuner.model.space import Variant
from tuner.model.status import Status

_USES_CLUSTERS = re.compile(r"\bthis_cluster\b|\b__cluster_(?!dims)\w+ ?\(|\bbarrier\.cluster\b|\bmapa\.")
_FIXES_ITS_CLUSTER = re.compile(r"\b__cluster_dims__\s*\(\s*[^\s)]")
_MAY_SPIN = re.compile(r"\batomic|\bvolatile\b|\bthis_grid\b")


def missing_cluster(kernel: Kernel, variant: Variant) -> str:
    """It is no error by itself: such a kernel may be right in clusters of one block."""
    launches, text = kernel.launches_of(kernel.space.scope(variant)), "\n".join(kernel.sources.values())
    if any(launch.cluster for launch in launches) or _FIXES_ITS_CLUSTER.search(text) or not _USES_CLUSTERS.search(text):
        return ""
    return "The source uses clusters, and its launch declares none, so each has one block. Give it `cluster = [N]`."


def launch_hint(kernel: Kernel, variant: Variant, status: Status) -> str:
    """Empty where the launches are no likely cause, or there is no file to declare them in."""
    if not kernel.files or status not in (Status.WRONG, Status.STRAY_WRITE, Status.CRASH, Status.TIMEOUT):
        return ""
    if hint := missing_cluster(kernel, variant):
        return hint
    declared = any(launch.cooperative for launch in kernel.launches_of(kernel.space.scope(variant)))
    if status is Status.TIMEOUT and not declared and any(map(_MAY_SPIN.search, kernel.sources.values())):
        return "If its blocks wait for each other, its launch needs `cooperative = true`."
    return ""
