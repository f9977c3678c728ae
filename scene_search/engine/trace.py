"""Every evaluation of a search, what they add up to, and how they compare with the photos."""

from collections.abc import Sequence
from dataclasses import dataclass

from scene_search.protocols.record import Record, ranked, shown
from scene_search.protocols.verdict import Conclusion

_MEAN_OF = 10  # views averaged by mCVIR, as in the paper


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """The records of a search.

    Attributes:
        looks: how many images the scorer was shown while it prepared.
        start: the training poses, levelled and given the space's lens.
        history: every pose tried after those, in order, untrusted ones included.
        finals: the finalists' further looks.
    """

    looks: int
    start: list[Record]
    history: list[Record]
    finals: list[Record]

    @property
    def evaluations(self) -> int:
        """How many images the scorer was shown, apart from the starting views and indexing."""
        return self.looks + len(shown(self.history)) + len(self.finals)

    @property
    def failures(self) -> int:
        """How many evaluations gave no finite score."""
        return sum(record.outcome == "failed" for record in self.history + self.finals)

    @property
    def untrusted(self) -> int:
        """How many poses the trust rule rejected, at no cost in evaluations."""
        return len(self.history) - len(shown(self.history))

    @property
    def best_start(self) -> Record | None:
        """The best training pose, with the score that it had before any re-scoring."""
        return next(iter(ranked(self.start)), None)

    @property
    def gain(self) -> float | None:
        """The best score found, less the best at a training pose. None if either is missing."""
        return self._improvement(1)[0]

    @property
    def mean_gain(self) -> float | None:
        """`gain` for the mean of the best ten on each side, or as many as both have."""
        return self._improvement(_MEAN_OF)[0]

    @property
    def cvir(self) -> float | None:
        """`gain` as a percentage of the training poses' figure. None if that is zero."""
        return self._improvement(1)[1]

    @property
    def mcvir(self) -> float | None:
        """`mean_gain` as a percentage of the training poses' figure. None if that is zero."""
        return self._improvement(_MEAN_OF)[1]

    def compared(self, best: Sequence[Record], baseline: Record | None) -> Conclusion:
        """Say whether the search improved on the training poses.

        Args:
            best: the views that it returns, with their steady scores.
            baseline: the best training pose, with its steady score.
        """
        effort = self._effort()
        if not best:
            return Conclusion(
                "no_improvement", f"The search failed: no view was usable in {effort}."
            )
        score = best[0].score
        is_new = best[0].phase != "start"
        if baseline is None:
            summary = f"Best score {score:.4g} in {effort}, with no training pose to compare."
            return Conclusion("improved" if is_new else "no_improvement", summary)
        before = baseline.score
        if is_new and score > before:
            summary = f"Improved on the training poses, from {before:.4g} to {score:.4g}"
            return Conclusion("improved", f"{summary}, in {effort}{self._rates()}.")
        summary = f"Nothing beat the training poses in {effort}: their best scores {before:.4g}"
        if score != before:
            summary += f", and the best view in the space {score:.4g}"
        return Conclusion("no_improvement", f"{summary}.")

    def _effort(self) -> str:
        counts = {
            "failed": self.failures,
            "broke a constraint": sum(record.outcome == "infeasible" for record in self.history),
            "more poses were untrusted": self.untrusted,
        }
        losses = "; ".join(f"{count} {what}" for what, count in counts.items() if count)
        effort = f"{self.evaluations} evaluations"
        return f"{effort} ({losses})" if losses else effort

    def _rates(self) -> str:
        """The paper's rates count a lucky spike, so they are not set beside steady scores."""
        if self.finals:
            return ""
        rates = {"CVIR": self.cvir, "mCVIR": self.mcvir}
        return "".join(f"; {name} {rate:+.1f}%" for name, rate in rates.items() if rate is not None)

    def _improvement(self, count: int) -> tuple[float | None, float | None]:
        """The rise in the mean of the best `count` scores, and that as a percentage."""
        tried = ranked(self.history)
        starts = ranked(self.start)
        count = min(count, len(tried), len(starts))
        if not count:
            return None, None
        new = sum(record.score / count for record in tried[:count])
        old = sum(record.score / count for record in starts[:count])
        percentage = 100 * (new - old) / abs(old) if old else None
        return new - old, percentage
