"""Scorers as people write them, and the one immutable type that the engine gets.

A plain callable or a `Criterion` goes in; `adapt` and `prepare` give a `PreparedScorer`. A scorer
that wraps others works on their PreparedScorers, so whatever it leaves alone carries over.
These types share a file because arithmetic on any of them gives a `Sum`, which holds any of them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Protocol

from numpy.typing import ArrayLike

from scene_search.geometry.cameras import Array
from scene_search.protocols import summing
from scene_search.protocols.callables import as_scores, call_on_images, qualified_name, takes_batch
from scene_search.protocols.survey import Survey
from scene_search.protocols.verdict import Goal, Lead, Mark, Verdict
from scene_search.protocols.views import Views


class Scorer(Protocol):
    """Anything that gives each view a number: higher is better, and NaN means failed."""

    def __call__(self, views: Views) -> ArrayLike:
        """Return a score (N,) for each of `views`."""


ScorerLike = Scorer | Callable[[Array], Any]

# The members that a sum works out from its innermost terms, and not from its parts as given.
_FROM_TERMS = {"name", "explain", "marks", "settings", "leads", "goal"}


class _Arithmetic:
    """Gives scorers `a + 0.5 * b - c`."""

    __array_ufunc__ = None  # so that a NumPy weight on the left defers to __rmul__

    def __call__(self, views: Views) -> Array:
        raise NotImplementedError

    def __add__(self, other: ScorerLike) -> Sum:
        return Sum([(1.0, self), (1.0, other)]) if callable(other) else NotImplemented

    def __radd__(self, other: ScorerLike | int) -> Any:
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
        return Sum([(1.0, self), (-1.0, other)])

    def __rsub__(self, other: ScorerLike) -> Sum:
        return Sum([(1.0, other), (-1.0, self)])


@dataclass(frozen=True, eq=False, repr=False)
class PreparedScorer(_Arithmetic):
    """A scorer with every ability filled in. Its members are those of `Criterion`, and these:

    Attributes:
        goal: what it wants of a search, if not simply the best views.
        constraint_only: it has no score of its own, only a shortfall.
        terms: if it is a sum, each weight and scorer, with any sums among those opened out.
    """

    name: str
    explain: Callable[[Views], Verdict]
    marks: Callable[[Views], Sequence[Mark]]
    prepare: Callable[[Survey], ScorerLike | None]
    settings: Mapping[str, Any] = field(default_factory=dict)
    leads: tuple[Lead, ...] = ()
    looks: int = 0
    notes: tuple[str, ...] = ()
    default_size: tuple[int, int] | None = None
    default_target: float | None = None
    passing: float | None = None
    constraints: tuple[PreparedScorer, ...] = ()
    goal: Goal = Goal()
    constraint_only: bool = False
    terms: tuple[tuple[float, PreparedScorer], ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "leads", tuple(self.leads))
        object.__setattr__(self, "notes", tuple(self.notes))
        if not set(self.goal.subjects) <= set(range(len(self.leads))):
            raise ValueError(
                f"a goal's subjects must be places in the scorer's list of {len(self.leads)} "
                f"leads; {self.name} gave {self.goal.subjects}"
            )

    def __call__(self, views: Views) -> Array:
        return self.explain(views).scores

    def __repr__(self) -> str:
        return f"<scorer {self.name}>"

    def with_changes(self, **changes: Any) -> PreparedScorer:
        """Return a copy with other members. A sum that then differs from its terms hides them."""
        if changes.keys() & _FROM_TERMS:
            changes = {"terms": ()} | changes
        return replace(self, **changes)

    def constraints_alone(self) -> PreparedScorer:
        """Return a scorer that only checks this one's constraints."""
        return Sum([(1.0, constraint) for constraint in self.constraints]).as_prepared()

    def objective(self) -> PreparedScorer:
        """Return this scorer without those of its terms that are only constraints."""
        if not self.constraints:
            return self
        terms = _opened_out([(1.0, self)])
        return Sum(
            [(weight, term) for weight, term in terms if not term.constraint_only]
        ).as_prepared()


class Criterion(_Arithmetic):
    """An optional base class for a scorer that does more than return numbers.

    A subclass writes `__call__` or `explain`. All else is optional.

    Attributes:
        leads: what `prepare` located. Every strategy starts from their cameras.
        looks: how many images `prepare` showed to a model. They count as evaluations.
        notes: sentences that qualify its scores. They go into the result and its report.
        default_size: the (width, height) that a search delivers, unless it is given one.
        default_target: the score at which a search stops, unless it is given one.
        passing: the least score that `Require` asks for, unless it is given a bound.
    """

    leads: Sequence[Lead] = ()
    looks = 0
    notes: Sequence[str] = ()
    default_size: tuple[int, int] | None = None
    default_target: float | None = None
    passing: float | None = None

    @property
    def name(self) -> str:
        """What results and reports call it."""
        return type(self).__name__

    @property
    def settings(self) -> dict[str, Any]:
        """What a result must record, beside the name, to repeat the run."""
        return {}

    @property
    def constraints(self) -> Sequence[ScorerLike]:
        """Its hard constraints. Each picture is checked against them before it is delivered."""
        return ()

    def __call__(self, views: Views) -> Array:
        """Return a score (N,) for each of `views`."""
        if type(self).explain is Criterion.explain:
            raise NotImplementedError(f"{self.name} must define __call__ or explain")
        return self.explain(views).scores

    def explain(self, views: Views) -> Verdict:
        """Score `views`, and say what lies behind the scores."""
        return Verdict(as_scores(self(views), self.name, len(views)))

    def marks(self, view: Views) -> Sequence[Mark]:
        """Return the masks and boxes to draw on one `view`."""
        return []

    def prepare(self, survey: Survey) -> Criterion | PreparedScorer:
        """Look at a `survey` of the scene, and return the scorer to use on it.

        This one must be left as it is, since it may serve other scenes and threads.
        """
        return self

    def as_prepared(self, **changes: Any) -> PreparedScorer:
        """Return this scorer as it stands, immutable, for `prepare` to return.

        If that is given to another search, `prepare` makes it anew for that search's scene.

        Args:
            changes: members to replace, as in `self.as_prepared(leads=[lead], looks=8)`.
        """
        prepares = type(self).prepare is not Criterion.prepare
        scorer = PreparedScorer(
            name=self.name,
            explain=self.explain,
            marks=self.marks,
            prepare=self.prepare if prepares else _ready,
            settings=self.settings,
            leads=tuple(self.leads),
            looks=self.looks,
            notes=tuple(self.notes),
            default_size=self.default_size,
            default_target=self.default_target,
            passing=self.passing,
        )
        scorer = replace(scorer, **changes)
        constraints = [scorer if each is self else adapt(each) for each in self.constraints]
        return replace(scorer, constraints=(*scorer.constraints, *constraints))


class Function(Criterion):
    """A function as a scorer, with a name and arithmetic.

    A callable object's own `prepare`, `leads`, `looks` and `notes` are honoured. A Criterion
    keeps all that it has.

    Args:
        function: of one (H, W, 3) float32 image or, if `batched`, of Views.
        batched: whether it takes Views, and returns a score for each.
        name: for results and reports; the function's own by default.
    """

    def __init__(
        self, function: Callable[[Any], Any], *, batched: bool = False, name: str | None = None
    ) -> None:
        self.function = function
        self.batched = batched or isinstance(function, _Arithmetic)
        self._name = name
        if isinstance(function, Criterion | PreparedScorer):
            self.default_size = function.default_size

    @property
    def name(self) -> str:
        if isinstance(self.function, Criterion | PreparedScorer):
            return self._name or self.function.name
        return str(self._name or getattr(self.function, "__name__", type(self.function).__name__))

    @property
    def settings(self) -> dict[str, Any]:
        return {"function": qualified_name(self.function)}

    def __call__(self, views: Views) -> Array:
        values = self.function(views) if self.batched else call_on_images(self.function, views)
        return as_scores(values, self.name, len(views))

    def marks(self, view: Views) -> Sequence[Mark]:
        return adapt(self.function).marks(view) if isinstance(self.function, _Arithmetic) else []

    def prepare(self, survey: Survey) -> PreparedScorer:
        if isinstance(self.function, _Arithmetic):
            return self._renamed(prepare(self.function, survey))
        own_prepare = getattr(self.function, "prepare", None)
        returned = own_prepare(survey) if own_prepare else None
        if returned is None or returned is self.function:
            return self.as_prepared()
        return self._renamed(adapt(returned))

    def as_prepared(self, **changes: Any) -> PreparedScorer:
        if isinstance(self.function, _Arithmetic):
            return self._renamed(adapt(self.function)).with_changes(**changes)
        names = [name for name in ("leads", "looks", "notes") if hasattr(self.function, name)]
        declared = {name: getattr(self.function, name) for name in names}
        return super().as_prepared(**declared | changes)

    def _renamed(self, scorer: PreparedScorer) -> PreparedScorer:
        if self._name:
            scorer = scorer.with_changes(name=self._name)
        return replace(scorer, prepare=self.prepare)


class Combination(Criterion):
    """A scorer that is made of others. A subclass writes only `combine`.

    Args:
        parts: any scorers. They are prepared in order, and share the survey's allowance.
    """

    def __init__(self, *parts: ScorerLike) -> None:
        self.parts = [as_criterion(part) for part in parts]
        sizes = [part.default_size for part in self.parts if part.default_size]
        self.default_size = next(iter(sizes), None)

    def combine(self, parts: Sequence[PreparedScorer]) -> PreparedScorer:
        """Make the whole from its `parts`, whether they have seen a scene or not."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.as_prepared().name

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.as_prepared().settings)

    @property
    def constraints(self) -> Sequence[ScorerLike]:
        return self.as_prepared().constraints

    def explain(self, views: Views) -> Verdict:
        return self.as_prepared().explain(views)

    def marks(self, view: Views) -> Sequence[Mark]:
        return self.as_prepared().marks(view)

    def prepare(self, survey: Survey) -> PreparedScorer:
        parts = []
        for part in self.parts:
            parts.append(prepare(part, survey))
            survey = replace(survey, allowance=survey.allowance - parts[-1].looks)
        return replace(self.combine(parts), prepare=self.prepare)

    def as_prepared(self, **changes: Any) -> PreparedScorer:
        whole = self.combine([adapt(part) for part in self.parts])
        changes.setdefault("prepare", self.prepare)
        return whole.with_changes(**changes)


class Sum(Combination):
    """A weighted sum of scorers. If any part fails on a view, so does the sum.

    Args:
        terms: each weight with its scorer.
    """

    def __init__(self, terms: Sequence[tuple[float, ScorerLike]]) -> None:
        # Sums are kept flat, since `sum(scorers)` would otherwise nest as deep as it is long.
        flat = list[tuple[float, ScorerLike]]()
        for weight, scorer in terms:
            if type(scorer) is Sum:
                weights = [weight * inner for inner in scorer._weights]
                flat += zip(weights, scorer.parts, strict=True)
            else:
                flat.append((weight, scorer))
        super().__init__(*(scorer for _, scorer in flat))
        self._weights: list[float] = [weight for weight, _ in flat]

    def combine(self, parts: Sequence[PreparedScorer]) -> PreparedScorer:
        weighted = list(zip(self._weights, parts, strict=True))
        terms = _opened_out(weighted)
        return PreparedScorer(
            name=summing.name(terms),
            explain=partial(summing.explain, terms),
            marks=partial(summing.marks, terms),
            prepare=self.prepare,
            settings=summing.settings(terms),
            leads=summing.leads(terms),
            looks=sum(part.looks for part in parts),
            notes=tuple(note for part in parts for note in part.notes),
            default_size=next((part.default_size for part in parts if part.default_size), None),
            default_target=summing.threshold(weighted, [part.default_target for part in parts]),
            passing=summing.threshold(weighted, [part.passing for part in parts]),
            constraints=tuple(each for part in parts for each in part.constraints),
            goal=summing.goal(terms),
            constraint_only=all(part.constraint_only for part in parts),
            terms=terms,
        )


def as_criterion(scorer: ScorerLike) -> Criterion:
    """Return any `scorer`, or function of one image, as a Criterion. See `takes_batch`."""
    if isinstance(scorer, Criterion):
        return scorer
    if not callable(scorer) or isinstance(scorer, type):
        raise TypeError(f"a scorer must be a function or a callable instance, not {scorer!r}")
    return Function(scorer, batched=takes_batch(scorer))


def adapt(scorer: ScorerLike) -> PreparedScorer:
    """Return any `scorer` as a PreparedScorer, as it stands, without showing it a scene."""
    return scorer if isinstance(scorer, PreparedScorer) else as_criterion(scorer).as_prepared()


def prepare(scorer: ScorerLike, survey: Survey) -> PreparedScorer:
    """Show any `scorer` a `survey` of the scene, and return what is to score that scene.

    If the scorer hands over to another that has no size, target or passing score, its own stand.
    """
    # Its other members may not make sense until it has been prepared, so it is not adapted yet.
    before = scorer if isinstance(scorer, PreparedScorer) else as_criterion(scorer)
    returned = before.prepare(survey)
    after = adapt(before if returned is None else returned)
    return replace(
        after,
        prepare=before.prepare,
        default_size=after.default_size or before.default_size,
        default_target=_first(after.default_target, before.default_target),
        passing=_first(after.passing, before.passing),
    )


def _first(preferred: float | None, other: float | None) -> float | None:
    return other if preferred is None else preferred


def _ready(survey: Survey) -> None:
    """The `prepare` of a scorer that needs none."""


def _opened_out(
    terms: Sequence[tuple[float, PreparedScorer]],
) -> tuple[tuple[float, PreparedScorer], ...]:
    """The same sum, with each sum among its terms replaced by that one's own terms."""
    return tuple(
        (weight * inner_weight, inner)
        for weight, scorer in terms
        for inner_weight, inner in scorer.terms or [(1.0, scorer)]
    )
