"""The architectures of GPU models, for files that give only a name."""

import re

from tuner.compile.arch import UNKNOWN

_MODELS = {
    "sm_120": r"RTX 50[5-9]0|RTX PRO \d+ Blackwell",
    "sm_103": r"G?B300",
    "sm_100": r"G?B[12]00",
    "sm_90": r"G?H[128]00|H20",
    "sm_89": r"RTX 40[5-9]0|Ada|L4|L20|L40S?",
    "sm_87": r"Orin",
    "sm_86": r"RTX 30[5-9]0|RTX A\d{3,4}|A[4-6]000|A2|A10G?|A16|A40",
    "sm_80": r"A[18]00|A30",
    "sm_75": r"RTX 20[6-8]0|GTX 16\d0|TITAN RTX|Quadro RTX \d+|T4",
    "sm_70": r"G?V100S?|TITAN V",
    "sm_61": r"GTX 10\d0|TITAN Xp|TITAN X Pascal|P40?",
    "sm_60": r"G?P100",
    "sm_52": r"GTX 9[5-8]0|GTX TITAN X|M[46]0",
    "sm_50": r"GTX 750|GTX 860M",
}


def arch_of_model(name: str) -> str:
    words = " ".join(re.findall(r"[A-Za-z0-9]+", name))
    return next((arch for arch, models in _MODELS.items() if re.search(rf"\b({models})\b", words, re.I)), UNKNOWN)
