"""The Scorer protocol, plain functions as scorers, and arithmetic on scorers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array
from scene_search.protocols.survey import Lead, Survey
from scene_search.protocols.views import Views


class Scorer(Protocol):
    """Anything that gives each view a number: higher is better, and NaN means failed."""

    def __call__(self, views: Views) -> ArrayLike: ...


ScorerLike = Scorer | Callable[[Array], Any]


@dataclass(frozen=True, eq=False)
class Verdict:
    """All that a scorer says of N views.

    Attributes:
        parts: the unweighted scores (N,) of any parts, by name.
        subjects: by view, the lead that it shows, if any.
        shortfall: (N,) above zero where a view breaks a constraint, and more the worse it does.
        boxes: by view, where its evidence lies: left, top, right, bottom, as shares of the frame.
    """

    scores: Array
    parts: dict[str, Array] = field(default_factory=dict)
    subjects: dict[int, Lead] = field(default_factory=dict)
    shortfall: Array | float = 0.0
    boxes: Mapping[int, Sequence[float]] = field(default_factory=dict)

    def split(self) -> list[Verdict]:
        """A verdict for each view."""
        shortfall = np.broadcast_to(self.shortfall, len(self.scores))
        return [
            Verdict(
                self.scores[i : i + 1],
                {name: values[i : i + 1] for name, values in self.parts.items()},
                {0: self.subjects[i]} if i in self.subjects else {},
                shortfall[i],
                {0: self.boxes[i]} if i in self.boxes else {},
            )
            for i in range(len(self.scores))
        ]

    @classmethod
    def join(cls, each: Sequence[Verdict]) -> Verdict:
        """The reverse of `split`."""
        names = dict.fromkeys(name for one in each for name in one.parts)
        return cls(
            np.concatenate([one.scores for one in each]),
            {n: np.concatenate([one.parts.get(n, [np.nan]) for one in each]) for n in names},
            {i: one.subjects[0] for i, one in enumerate(each) if one.subjects},
            np.array([one.shortfall for one in each]),
            {i: one.boxes[0] for i, one in enumerate(each) if one.boxes},
        )


@dataclass(frozen=True, eq=False)
class Mark:
    """Something to draw on a view: a `mask` (h, w) from 0 to 1, or a `box` as Verdict has them."""

    label: str
    mask: Array | None = None
    box: Sequence[float] | None = None


class Criterion:
    """An optional base class that gives a scorer a name and `a + 0.5 * b - c`.

    Attributes:
        leads: what `prepare` located. Every strategy starts from their cameras.
        answers: the leads to report, the surest first, if this scorer's job is to find something.
        looks: how many images `prepare` showed to a model. They count as evaluations.
        size: the (width, height) that a search delivers, unless it is given another.
        target: the score at which a search stops, unless it is given another.
        passing: the least score that a constraint asks for, unless it is given a bound.
        notes: sentences that qualify its scores. They go into the result and its report.
        weighs: False for a pure constraint, whose own score is always zero.
    """

    leads: Sequence[Lead] = ()
    answers: Sequence[Lead] | None = None
    looks = 0
    size: tuple[int, int] | None = None
    target: float | None = None
    passing: float | None = None
    notes: Sequence[str] = ()
    weighs = True
    __array_ufunc__ = None  # so that a NumPy weight on the left defers to __rmul__

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def settings(self) -> dict[str, Any]:
        """What a result must record, beside the name, to repeat the run."""
        return {}

    @property
    def constraints(self) -> Sequence[Criterion]:
        """Its hard constraints. Each picture is checked against them before it is delivered."""
        return ()

    def __call__(self, views: Views) -> Array:
        """(N,) scores. A subclass writes this, or `explain`."""
        if type(self).explain is Criterion.explain:
            raise NotImplementedError(f"{self.name} must define __call__ or explain")
        return self.explain(views).scores

    def prepare(self, survey: Survey) -> Criterion:
        """The scorer to use on this scene. This one is left as it is, to serve other scenes."""
        return self

    def explain(self, views: Views) -> Verdict:
        return Verdict(_one_each(self(views), self.name, len(views)))

    def marks(self, view: Views) -> list[Mark]:
        """What it sees in one view, for overlays."""
        return []

    def __add__(self, other: ScorerLike) -> Sum:
        return Sum([(1.0, self), (1.0, other)]) if callable(other) else NotImplemented

    def __radd__(self, other: ScorerLike | int) -> Criterion:
        if callable(other):
            return Sum([(1.0, other), (1.0, self)])
        return self if other == 0 else NotImplemented  # sum() starts from 0

    def __mul__(self, weight: float) -> Sum:
        return Sum([(float(weight), self)]) if isinstance(weight, Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Sum:
        return self * (1 / divisor)

    def __neg__(self) -> Sum:
        return self * -1.0

    def __sub__(self, other: ScorerLike) -> Sum:
        return self + -as_scorer(other)

    def __rsub__(self, other: ScorerLike) -> Sum:
        return as_scorer(other) - self


class Function(Criterion):
    """A function as a scorer.

    Args:
        function: of one (H, W, 3) float32 image or, if `batched`, of Views.
    """

    def __init__(
        self, function: Callable[[Any], Any], *, batched: bool = False, name: str | None = None
    ) -> None:
        self.function, self.batched = function, batched
        self._name = name or getattr(function, "__name__", type(function).__name__)

    @property
    def name(self) -> str:
        return str(self._name)

    @property
    def settings(self) -> dict[str, Any]:
        named = self.function if hasattr(self.function, "__qualname__") else type(self.function)
        return {"function": f"{getattr(named, '__module__', '')}:{named.__qualname__}"}

    def prepare(self, survey: Survey) -> Criterion:
        """Call the callable's own `prepare`, if it has one. It may return a scorer or None."""
        prepare = getattr(self.function, "prepare", None)
        prepared = prepare(survey) if prepare else None
        ready = self if prepared is None else as_scorer(prepared)
        for name in ("leads", "answers", "looks", "notes"):
            if isinstance(ready, Function) and hasattr(ready.function, name):
                setattr(ready, name, getattr(ready.function, name))
        return ready

    def __call__(self, views: Views) -> Array:
        if self.batched:
            values = self.function(views)
        else:  # a copy, so that a function which draws on its image spoils no other's
            values = [_plain(self.function(image.copy())) for image in views.color]
        return _one_each(values, self.name, len(views))


class Sum(Criterion):
    """A weighted sum of scorers. If any part fails on a view, so does the sum."""

    def __init__(self, terms: Sequence[tuple[float, ScorerLike]]) -> None:
        self.terms: list[tuple[float, Criterion]] = []
        for weight, scorer in terms:
            inner = scorer.terms if isinstance(scorer, Sum) else [(1.0, as_scorer(scorer))]
            self.terms += [(weight * factor, part) for factor, part in inner]
        self.looks = sum(scorer.looks for _, scorer in self.terms)
        self.notes = [note for _, scorer in self.terms for note in scorer.notes]
        self.size = next((scorer.size for _, scorer in self.terms if scorer.size), None)
        wanted = [scorer for weight, scorer in self.terms if weight > 0]
        self.leads = [lead for scorer in wanted for lead in scorer.leads]
        if sought := [scorer.answers for scorer in wanted if scorer.answers is not None]:
            self.answers = sought[0] if all(sought) else []

    @property
    def name(self) -> str:
        return " + ".join(s.name if w == 1 else f"{w:g} * {s.name}" for w, s in self.terms)

    @property
    def settings(self) -> dict[str, Any]:
        settings = dict[str, Any]()
        for _, scorer in self.terms:
            if scorer.settings:
                settings[_unused(scorer.name, settings)] = scorer.settings
        return settings

    @property
    def constraints(self) -> Sequence[Criterion]:
        return [each for _, scorer in self.terms for each in scorer.constraints]

    def prepare(self, survey: Survey) -> Criterion:
        terms = []
        for weight, scorer in self.terms:
            terms.append((weight, ready := scorer.prepare(survey)))
            survey = replace(survey, allowance=survey.allowance - ready.looks)
        return Sum(terms)

    def marks(self, view: Views) -> list[Mark]:
        return [mark for _, scorer in self.terms for mark in scorer.marks(view)]

    def explain(self, views: Views) -> Verdict:
        total, shortfall = np.zeros((2, len(views)))
        parts, subjects = dict[str, Array](), dict[int, Lead]()
        boxes = dict[int, Sequence[float]]()
        for weight, scorer in self.terms:
            name = _unused(scorer.name, parts)
            verdict = scorer.explain(views)
            parts |= {name: verdict.scores} if scorer.weighs else {}
            parts |= {key: value for key, value in verdict.parts.items() if key not in parts}
            shortfall += verdict.shortfall
            if weight > 0 and (scorer.answers is not None or self.answers is None):
                subjects = verdict.subjects | subjects
            boxes = {**verdict.boxes, **boxes} if weight > 0 else boxes
            with np.errstate(invalid="ignore"):
                total += weight * verdict.scores
        return Verdict(total, parts, subjects, shortfall, boxes)


def as_scorer(scorer: ScorerLike) -> Criterion:
    """Any scorer, or function of one image, as a Criterion.

    A callable whose first parameter is named `views` or annotated `Views` gets the batch; one
    named `image` or `img` gets each image. Otherwise functions get each image, and objects the
    batch. `Function` says it outright.
    """
    if isinstance(scorer, Criterion):
        return scorer
    if not callable(scorer) or isinstance(scorer, type):
        raise TypeError(f"a scorer must be a function or a callable instance, not {scorer!r}")
    try:
        first = next(
            iter(inspect.signature(getattr(scorer, "forward", scorer)).parameters.values())
        )
        name, annotation = first.name, str(first.annotation)
    except (ValueError, StopIteration):  # some built-in functions have no signature
        name = annotation = ""
    if name == "views" or "Views" in annotation:
        return Function(scorer, batched=True)
    is_function = inspect.isroutine(scorer) or isinstance(scorer, partial)
    return Function(scorer, batched=not (is_function or name in ("image", "img")))


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    """Two parts may share a name, as all lambdas do."""
    return f"{name} {len(taken) + 1}" if name in taken else name


def _one_each(values: Any, name: str, count: int) -> Array:
    scores = np.asarray(_plain(values), float)
    if scores.size != count:
        raise ValueError(
            f"scorer {name} gave shape {scores.shape} for {count} views; "
            "it must give one number for each"
        )
    return scores.reshape(count)


def _plain(value: Any) -> Any:
    """Arrays and tensors, on any device, as Python numbers."""
    if value is None:
        raise ValueError("a scorer returned None; it must return a number, or NaN for a failure")
    return value.tolist() if hasattr(value, "tolist") else value
