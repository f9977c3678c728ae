"""How a search's evaluations are shared between preparing, the strategy and the finalists."""

import math
from dataclasses import dataclass, replace

from scene_search.engine.finalists import SHAKES
from scene_search.protocols.scorer import PreparedScorer

# These were chosen by hand, and the manual states them.
DEFAULT_BUDGET = 200
_PREPARING_PARTS = 2  # a scorer may spend half of the budget before the search
_FINALIST_PARTS = 4  # and up to a quarter goes to finalists
_CHECKING_PARTS = 2  # or up to half, if they must be checked against constraints
_LOOKS_IF_CHECKED = 2  # for each view that is returned: its check, and one re-scoring
_SPARES = 3  # finalists beyond those that are returned


def preparing_allowance(total: int | None) -> int:
    """Return how many of a `total` of evaluations a scorer may use to prepare."""
    return (DEFAULT_BUDGET if total is None else total) // _PREPARING_PARTS


@dataclass(frozen=True)
class Budget:
    """The evaluations of one search.

    Attributes:
        total: all of them; None if only time limits the search.
        scorer: the prepared scorer, whose own looks count too.
        top: how many views are returned, of each of the goal's subjects if it has any.
        has_baseline: the best training pose is re-scored beside the finalists.
        raw: finalists are checked against constraints, but not re-scored.
        logged: evaluations that a resumed log holds. 0.1.0 left fewer for finalists at times, so
            these may be more than the strategy's share. None of them is thrown away.
    """

    total: int | None
    scorer: PreparedScorer
    top: int
    has_baseline: bool
    raw: bool
    logged: int = 0

    @property
    def until_finalists(self) -> float:
        """The count of evaluations, the scorer's own included, at which the strategy stops."""
        return self._planned_limit + self._overrun

    @property
    def for_finalists(self) -> int:
        """How many evaluations the finalists get, if the strategy uses up its share."""
        if self.scorer.constraints:
            return self._planned_finalists
        return self._planned_finalists - self._overrun

    def for_finalists_after(self, evaluations: int) -> int:
        """Return how many the finalists get, if the search ended early, after `evaluations`."""
        if self.scorer.constraints:
            return self.for_finalists
        return min(self.for_finalists, replace(self, total=evaluations)._planned_finalists)

    @property
    def _planned_limit(self) -> float:
        return math.inf if self.total is None else self.total - self._planned_finalists

    @property
    def _overrun(self) -> int:
        if not self.logged:
            return 0
        return int(max(self.scorer.looks + self.logged - self._planned_limit, 0))

    @property
    def _planned_finalists(self) -> int:
        total = DEFAULT_BUDGET if self.total is None else self.total
        returned = self.top * max(len(self.scorer.goal.subjects), 1)
        looks = 0 if self.raw else self._for_rescoring(total, returned)
        if not self.scorer.constraints:
            return looks
        # No view is returned unchecked, however small the budget.
        checking = min(_LOOKS_IF_CHECKED * returned + 1, total // _CHECKING_PARTS)
        return max(looks, checking, 1)

    def _for_rescoring(self, total: int, returned: int) -> int:
        """None, unless each view that is returned can have one."""
        finalists = returned + min(returned, _SPARES)
        looks = min(total // _FINALIST_PARTS, len(SHAKES) * finalists)
        if looks < returned:
            return 0
        return max(looks, returned + 1) if self.has_baseline else looks
