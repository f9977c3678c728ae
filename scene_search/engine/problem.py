"""A scene and a scorer, made ready once for any number of strategies."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from scene_search.engine.budget import Budget, preparing_allowance
from scene_search.engine.evaluation import Evaluator, check_trust
from scene_search.engine.replay import Replay, evaluated
from scene_search.geometry.cameras import Cameras, spread_out
from scene_search.geometry.space import PoseSpace
from scene_search.protocols.coverage import TRUST
from scene_search.protocols.record import Record
from scene_search.protocols.scene import OpenScene, Renderer, open_scene
from scene_search.protocols.scorer import PreparedScorer, ScorerLike, as_criterion, prepare
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Lead
from scene_search.support.errors import InputError
from scene_search.support.memo import Memo
from scene_search.support.progress import Tracker

_START_BATCH = 8  # starting views that are scored together; a log is replayed in these batches


@dataclass(frozen=True, eq=False)
class Problem:
    """All that strategies have in common. It never changes, so runs and threads can share it.

    Attributes:
        scene: the open scene.
        scorer: prepared for it.
        space: grown to hold the scorer's leads, unless the user gave it.
        start_cameras: the training poses, levelled and given the space's lens.
        trust: the least coverage at which a view is scored.
        raw: no trust rule and no re-scoring, as in the paper.
        progress: whether to draw progress bars; if None, only on a terminal.
        settings: what a log records of it.
        seconds: how long preparing took.
    """

    scene: OpenScene
    scorer: PreparedScorer
    space: PoseSpace
    start_cameras: Cameras
    trust: float
    raw: bool
    progress: bool | None
    settings: dict[str, Any]
    seconds: float
    _memo: Memo = field(default_factory=Memo, init=False)

    @classmethod
    def prepare(
        cls,
        renderer: Renderer,
        scorer: ScorerLike,
        *,
        budget: int | None,
        space: PoseSpace | None = None,
        starts: int | None = None,
        trust: float = TRUST,
        raw: bool = False,
        progress: bool | None = None,
        **shape: Any,
    ) -> Problem:
        """Open the scene, work out the space, and let the scorer look at both.

        The arguments are those of `search`. `shape` holds the ones that shape a space: size, fov,
        zoom, roll and resolution.
        """
        began = time.perf_counter()
        trust = 0 if raw else trust
        check_trust(trust)
        if starts is not None and starts < 0:
            raise InputError(f"starts cannot be negative; it is {starts}")
        scene = open_scene(renderer)
        shape = {name: value for name, value in shape.items() if value is not None}
        grows = space is None
        if space is None:
            space = _space_around(scene, {"size": as_criterion(scorer).default_size} | shape)
        else:
            _check_unshaped(space, shape)
        poses = scene.cameras
        if starts is not None:
            poses = poses[spread_out(poses, starts)]
        poses = space.level(poses)

        survey = Survey(scene, space, poses, preparing_allowance(budget), raw, progress, trust)
        prepared = prepare(scorer, survey)
        hinted = lead_cameras(prepared.leads)
        if grows and len(hinted):
            ordered = {name: shape[name] for name in ("zoom", "roll") if name in shape}
            space = space.extended_to(hinted).with_ranges(**ordered)
        settings = {
            "scene": scene.name,
            "scene_id": scene.id,
            "scorer": prepared.name,
            "scorer_settings": prepared.settings or None,
            "budget": budget,
            "starts": starts,
            "trust": trust,
            "raw": raw,
        }
        seconds = time.perf_counter() - began
        return cls(scene, prepared, space, poses, trust, raw, progress, settings, seconds)

    @property
    def evaluator(self) -> Evaluator:
        """The evaluation step for this scene, scorer and trust rule."""
        return Evaluator(self.scene, self.scorer, trust=self.trust)

    def budget(self, total: int | None, top: int) -> Budget:
        """Plan a `total` of evaluations, for a search that returns its `top` views."""
        has_baseline = len(self.start_cameras) > 0 and not self.scorer.goal.subjects
        return Budget(total, self.scorer, top, has_baseline, self.raw)

    def start_records(self, log: Replay | None = None) -> list[Record]:
        """Score the starting views. They are scored once, unless they must go through a `log`."""
        if self.scorer.goal.stop or not len(self.start_cameras):
            return []
        if log:
            return self._score_starts(log)
        return list(self._memo.get("starts", partial(self._score_starts, None)))

    def _score_starts(self, log: Replay | None) -> list[Record]:
        records = list[Record]()
        with Tracker("Starting views", len(self.start_cameras), self.progress) as tracker:
            for cameras in self.start_cameras.batches(_START_BATCH):
                records += evaluated("start", cameras, self.evaluator, log)
                tracker.reach(len(records))
        return records


def lead_cameras(leads: Sequence[Lead]) -> Cameras:
    """Return the first camera of each of `leads`, then the second of each, and so on."""
    cameras = Cameras.concatenate([Cameras.empty(), *(lead.cameras for lead in leads)])
    turns = [turn for lead in leads for turn in range(len(lead.cameras))]
    return cameras[np.argsort(turns, kind="stable")]


def _space_around(scene: OpenScene, shape: dict[str, Any]) -> PoseSpace:
    if not len(scene.cameras):
        raise InputError("this renderer has no `cameras`, so search needs a `space`")
    return PoseSpace.around(scene.cameras, up=scene.up, **shape)


def _check_unshaped(space: PoseSpace, shape: dict[str, Any]) -> None:
    for name, value in shape.items():
        if name != "size" or tuple(value) != tuple(space.size):
            raise InputError(
                f"a space has its own size, lens, roll and resolution, so {name}={value} cannot "
                "be given beside it; give that to the space"
            )
