"""The values to try around the one that a found knob has today."""

from tuner.doors.program.knob_finding.uses import Role

_BLOCK_SIZES = (32, 64, 128, 192, 256, 384, 512, 768, 1024)
_MOST_THREADS = 1024
_SMALL = 12  # Up to here, a count that is no power of two is likely to work at its neighbours too.


def values_around(today: int, role: Role, reach: int) -> list[int]:
    """From `today / reach` to `today * reach`, where `reach` is a power of two."""
    halves = {today >> shift for shift in range(reach.bit_length()) if today % (1 << shift) == 0}
    values = halves | {today << shift for shift in range(reach.bit_length())}
    if role in (Role.BLOCK, Role.BOUNDS) and today % 64 == 0:
        values = {one for one in _BLOCK_SIZES if today <= one * reach and one <= today * reach}
    elif role is Role.UNROLL:
        values = {1, today // 2, today * 2, 4 if today < 4 else today}
    elif role is Role.MIN_BLOCKS or today == 2 or (today <= _SMALL and today.bit_count() > 1):
        values = {*range(today - 2, today + 3), today * 2}
    if role in (Role.BLOCK, Role.BOUNDS):
        values = {one for one in values if one <= _MOST_THREADS}
    return sorted({today, *values} - {-1, 0})
