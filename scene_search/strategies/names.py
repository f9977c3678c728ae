"""Finding a strategy by its name, making one, and naming one for reports."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scene_search.geometry.space import PoseSpace
from scene_search.protocols.callables import parameters_of
from scene_search.protocols.strategy import Strategy
from scene_search.strategies.nevergrad import Nevergrad
from scene_search.strategies.optuna import Optuna
from scene_search.strategies.pan import Pan
from scene_search.strategies.paper import EGPS, GRS, PIBS
from scene_search.strategies.scout import Scout
from scene_search.support.errors import InputError
from scene_search.support.plugins import load_attribute

Factory = Callable[..., Strategy]

_BY_NAME: dict[str, Factory] = {"scout": Scout, "egps": EGPS, "pibs": PIBS, "grs": GRS, "pan": Pan}


def find_strategy(strategy: str | Factory) -> Factory:
    """Return the factory that makes a strategy.

    Args:
        strategy: a name such as `egps`, `nevergrad:CMA` or `module:attribute`; or a factory,
            which is returned as it is.
    """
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
    """Make a strategy, by calling its factory as `factory(space, seed=seed)`.

    Args:
        strategy: a name or a factory.
        space: the cameras that it may ask for.
        seed: for its random draws.
        hints: further arguments, each passed on if the factory names it and it is not None or 0.
            `search` offers `budget` and `batch_size`.
    """
    factory = find_strategy(strategy)
    accepted = open_parameters(factory)
    options = {name: value for name, value in hints.items() if name in accepted and value}
    return factory(space, seed=seed, **options)


def open_parameters(factory: Factory) -> set[str]:
    """Return the names of the parameters of `factory`, less those that a partial has set."""
    already_set = getattr(factory, "keywords", {})
    return parameters_of(factory).keys() - already_set


def describe_strategy(strategy: str | Factory) -> str:
    """Return a name for `strategy` in reports, with any parameters that a partial sets."""
    if isinstance(strategy, str):
        return strategy
    if not isinstance(strategy, partial):
        return getattr(strategy, "__name__", "custom")
    settings = ", ".join(f"{key}={_shareable(value)!r}" for key, value in strategy.keywords.items())
    settings = re.sub(r" at 0x[0-9a-fA-F]+", "", settings)  # an address changes with each run
    return f"{describe_strategy(strategy.func)}({settings})"


def _shareable(value: object) -> object:
    """Cut a path down to its file's name, since results get shared."""
    is_path = isinstance(value, Path) or (isinstance(value, str) and Path(value).is_absolute())
    return Path(str(value)).name if is_path else value
