"""Which of a cache's results a call may take in place of a trial."""

from typing import Any

from tuner.digest import digest
from tuner.doors.script.cache_file import CAUSE, CacheFile, Result, key_of
from tuner.doors.script.call import Call
from tuner.doors.script.configurations import Configurations
from tuner.doors.script.observers import Observers
from tuner.doors.script.space import params_of
from tuner.model.status import Status

OUTVOTED = "outvoted"  # A CAUSE that is no Status.
# The other failures are quick to repeat, and may have been the script's: a mistaken answer, or an array's dtype.
_SLOW_TO_REPEAT = (Status.COMPILE_ERROR, Status.CRASH, Status.STRAY_WRITE, Status.TIMEOUT)


def recipe_digests(cache: CacheFile, configurations: Configurations, space: Any) -> dict[str, str]:
    """By key, for the cached configurations of the space that can be launched."""
    cached = {
        key_of(one): params_of(space, one) for one in space.list if cache.results and key_of(one) in cache.results
    }
    return {key: configurations.digest(params) for key, params in cached.items() if not configurations.refusal(params)}


def keep_only_reusable(cache: CacheFile, call: Call, space: Any, observers: Observers) -> None:
    cache.drop_outdated(digest(call.kernel.sources), recipe_digests(cache, call.configurations, space))
    lasting: list[str] = [*_SLOW_TO_REPEAT, *[OUTVOTED] * call.kernel.unchecked]
    # Where all failed, the arguments were probably to blame.
    any_worked = any("__error__" not in one for one in cache.results.values())
    observed = observers.names

    def is_unusable(result: Result) -> bool:
        if "__error__" not in result:
            return any(name not in result for name in observed)
        return not any_worked or result.get(CAUSE) not in lasting

    cache.pass_over(is_unusable)
