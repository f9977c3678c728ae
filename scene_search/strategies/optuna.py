"""Optuna's samplers as strategies."""

import warnings
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.strategy import BoxStrategy
from scene_search.support.errors import InputError, needs_extra

# Each sampler's class in `optuna.samplers`, and its options.
_SAMPLERS = {"tpe": ("TPESampler", {"multivariate": True}), "gp": ("GPSampler", {})}


class Optuna(BoxStrategy):
    """An Optuna study that holds every observed pose as a finished trial.

    Args:
        space: the cameras that it may ask for.
        seed: for its random draws.
        sampler: `tpe` or `gp`.
    """

    def __init__(self, space: PoseSpace, *, seed: int | None = None, sampler: str = "tpe") -> None:
        if sampler.lower() not in _SAMPLERS:
            raise InputError(f"unknown Optuna sampler {sampler!r}; choose tpe or gp")
        with needs_extra("bench", "Optuna"):
            import optuna
        super().__init__(space, seed=seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        class_name, options = _SAMPLERS[sampler.lower()]
        sampler_class = getattr(optuna.samplers, class_name)
        with warnings.catch_warnings(action="ignore"):
            made = sampler_class(seed=int(self.rng.integers(2**32)), **options)
        self._optuna: Any = optuna
        self._study = optuna.create_study(direction="maximize", sampler=made, study_name="search")
        self._box: Any = dict.fromkeys(space.names, optuna.distributions.FloatDistribution(0, 1))
        self._trial_numbers: list[int] = []  # by candidate id

    def propose(self, n: int) -> Array:
        """Return the points of `n` new trials."""
        with warnings.catch_warnings(action="ignore"):
            trials = [self._study.ask(self._box) for _ in range(n)]
        self._trial_numbers += [trial.number for trial in trials]
        return np.array([[trial.params[name] for name in self._box] for trial in trials])

    def learn(self, points: Array, scores: Array, ids: Array | None) -> None:
        """Finish the trials of these points, or add them as new trials if they were observed."""
        if ids is None:
            for point, score in zip(points.tolist(), scores.tolist(), strict=True):
                self._add_trial(point, score)
        else:
            for i, score in zip(ids, scores.tolist(), strict=True):
                self._finish_trial(self._trial_numbers[i], score)

    def _add_trial(self, point: list[float], score: float) -> None:
        if not np.isfinite(score):
            return
        params = dict(zip(self._box, point, strict=True))
        trial = self._optuna.trial.create_trial(params=params, distributions=self._box, value=score)
        self._study.add_trial(trial)

    def _finish_trial(self, number: int, score: float) -> None:
        if np.isfinite(score):
            self._study.tell(number, score)
        else:
            self._study.tell(number, state=self._optuna.trial.TrialState.FAIL)
