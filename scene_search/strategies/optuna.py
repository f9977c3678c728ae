"""Optuna's samplers as strategies."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.support.errors import InputError, needs_extra

_SAMPLERS = {"tpe": ("TPESampler", {"multivariate": True}), "gp": ("GPSampler", {})}


class Optuna(BoxStrategy):
    """An Optuna study that holds every observed pose as a finished trial.

    Args:
        sampler: `tpe` or `gp`.
    """

    def __init__(self, space: PoseSpace, *, seed: int | None = None, sampler: str = "tpe") -> None:
        if sampler.lower() not in _SAMPLERS:
            raise InputError(f"unknown Optuna sampler {sampler!r}; choose tpe or gp")
        with needs_extra("bench", "Optuna"):
            import optuna
        super().__init__(space, seed=seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        name, options = _SAMPLERS[sampler.lower()]
        with warnings.catch_warnings(action="ignore"):
            kind = getattr(optuna.samplers, name)(seed=int(self.rng.integers(2**32)), **options)
        self._optuna: Any = optuna
        self._study = optuna.create_study(direction="maximize", sampler=kind, study_name="search")
        self._box: Any = dict.fromkeys(space.names, optuna.distributions.FloatDistribution(0, 1))
        self._trials: list[int] = []

    def propose(self, n: int) -> Array:
        with warnings.catch_warnings(action="ignore"):
            trials = [self._study.ask(self._box) for _ in range(n)]
        self._trials += [trial.number for trial in trials]
        return np.array([[trial.params[name] for name in self._box] for trial in trials])

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        trial = self._optuna.trial
        for i, (point, score) in enumerate(zip(points.tolist(), scores.tolist(), strict=True)):
            failed = not np.isfinite(score)
            if ids is not None:
                state = trial.TrialState.FAIL if failed else trial.TrialState.COMPLETE
                self._study.tell(self._trials[ids[i]], None if failed else score, state)
            elif not failed:
                params = dict(zip(self._box, point, strict=True))
                seen = trial.create_trial(params=params, distributions=self._box, value=score)
                self._study.add_trial(seen)
