"""The parameters of a call of `tune_kernel`, as one value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.api.caller import CallerListener
from tuner.workspace import PathLike


@dataclass(frozen=True)
class TuneOptions:
    """As the caller gave them. None has been checked."""

    kernel_name: str
    kernel_source: Any
    problem_size: Any
    arguments: Sequence[Any]
    tune_params: Mapping[str, Sequence[Any]]
    grid_div_x: Any
    grid_div_y: Any
    grid_div_z: Any
    restrictions: Any
    answer: Sequence[Any] | None
    atol: float
    verify: Callable[..., Any] | None
    verbose: bool
    lang: str | None
    device: int
    platform: int
    smem_args: Mapping[str, Any] | None
    cmem_args: Mapping[str, Any] | None
    texmem_args: Any
    compiler: str | None
    compiler_options: Sequence[str] | None
    defines: Mapping[str, Any] | None
    log: int | None
    iterations: int
    block_size_names: list[str] | None
    quiet: bool
    strategy: Any
    strategy_options: Mapping[str, Any] | None
    cache: PathLike | None
    metrics: Mapping[str, Any] | None
    simulation_mode: bool | None
    parallel: bool | int | None
    observers: Sequence[Any] | None
    objective: str | list[str] | None
    objective_higher_is_better: bool | list[bool] | None
    objectives: Mapping[str, bool] | None
    seed: int | None
    scopes: Mapping[str, str | Sequence[str]] | None
    profile: bool
    keep_data: bool
    workspace: PathLike

    @property
    def listener(self) -> CallerListener:
        return CallerListener(print if self.verbose or self.profile else None)
