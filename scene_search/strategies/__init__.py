"""The built-in strategies, and strategies by name."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import Strategy
from scene_search.strategies.nevergrad import Nevergrad
from scene_search.strategies.optuna import Optuna
from scene_search.strategies.pan import Pan
from scene_search.strategies.paper import EGPS, GRS, PIBS
from scene_search.strategies.scout import Scout
from scene_search.support.errors import InputError
from scene_search.support.plugins import load_attribute

__all__ = ["EGPS", "GRS", "PIBS", "Factory", "Nevergrad", "Optuna", "Pan", "Scout", "make_strategy"]

Factory = Callable[..., Strategy]

_BY_NAME: dict[str, Factory] = {
    kind.__name__.lower(): kind for kind in (Scout, EGPS, PIBS, GRS, Pan)
}


def find_strategy(strategy: str | Factory) -> Factory:
    """The factory for `egps`, `nevergrad:CMA` or `module:attribute`; a factory is returned."""
    if not isinstance(strategy, str):
        if not callable(strategy):
            raise TypeError("pass a strategy's name, class or factory, not an instance")
        return strategy
    name, colon, argument = strategy.partition(":")
    if name == "nevergrad":
        return partial(Nevergrad, optimizer=argument) if colon else Nevergrad
    if name == "optuna":
        return partial(Optuna, sampler=argument) if colon else Optuna
    if colon:
        return find_strategy(load_attribute(strategy))
    if name.lower() not in _BY_NAME:
        choices = ", ".join([*_BY_NAME, "nevergrad:NAME", "optuna:NAME", "module:attribute"])
        raise InputError(f"unknown strategy {strategy!r}; choose from {choices}")
    return _BY_NAME[name.lower()]


def make_strategy(
    strategy: str | Factory, space: PoseSpace, *, seed: int, **hints: int | None
) -> Strategy:
    """Call a factory as `factory(space, seed=seed)`, adding the `hints` that it names.

    `search` offers `budget` and `batch_size`.
    """
    factory = find_strategy(strategy)
    accepted = hints_for(factory)
    return factory(space, seed=seed, **{k: v for k, v in hints.items() if k in accepted and v})


def hints_for(factory: Factory) -> set[str]:
    """The parameters that a factory names, and that a partial has not set."""
    return inspect.signature(factory).parameters.keys() - getattr(factory, "keywords", {})


def describe_strategy(strategy: str | Factory) -> str:
    """A name for reports, with any parameters that a partial sets."""
    if isinstance(strategy, partial):
        settings = ", ".join(
            f"{key}={_shareable(value)!r}" for key, value in strategy.keywords.items()
        )
        settings = re.sub(r" at 0x[0-9a-fA-F]+", "", settings)  # an address changes with each run
        return f"{describe_strategy(strategy.func)}({settings})"
    return strategy if isinstance(strategy, str) else getattr(strategy, "__name__", "custom")


def _shareable(value: object) -> object:
    """A file by its name alone, since results get shared."""
    is_path = isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute())
    return Path(str(value)).name if is_path else value
