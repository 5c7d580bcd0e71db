"""The files of the cu12 extra. An extra cannot remove CUDA 13's, and NVIDIA's loader takes the newest that it finds."""

from pathlib import Path

from cuda import bindings


def cu12_files(*names: str) -> list[str]:
    """Those of these paths under `nvidia/` that are installed, if the bindings are CUDA 12's too."""
    if not bindings.__version__.startswith("12."):
        return []
    root = Path(bindings.__file__).parents[2] / "nvidia"
    return [str(root / name) for name in names if (root / name).exists()]
