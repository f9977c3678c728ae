"""Running a bench, here or on an executor's workers."""

import itertools
import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from scene_search.bench.runs import PreparedTask, RunFigures, Task, figures_of, run_job
from scene_search.bench.tables import Benchmark
from scene_search.engine.loop import RunSettings
from scene_search.engine.workers import Recipe
from scene_search.io.documents import FORMAT_VERSION
from scene_search.io.files import atomic, check_free, locked, write_text
from scene_search.strategies.names import Factory, describe_strategy, find_strategy, open_parameters
from scene_search.support.errors import InputError
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import Tracker, check_cancelled

_OUTPUTS = ("results.csv", "tables.md", "report.html")
_POLL_SECONDS = 0.1  # how soon a bench on workers notices that it has been cancelled
_MARK = "bench.json"  # says that a folder's outputs may be brought up to date


@dataclass(frozen=True, eq=False)
class _Job:
    label: dict[str, Any]  # its task, strategy, seed and budget
    work: Callable[[bytes], bytes | None]
    file: Path | None  # where its run is kept

    def kept(self) -> bytes:
        return self.file.read_bytes() if self.file and self.file.is_file() else b""


def bench(
    tasks: Sequence[Task],
    strategies: Iterable[str | Factory] | Mapping[str, str | Factory],
    *,
    seeds: int | Iterable[int] = 3,
    budgets: Sequence[int] = (50, 400),
    out: str | Path | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Benchmark:
    """Run every strategy on every task with every seed.

    Args:
        tasks: scenes with criteria, each under its own name.
        strategies: names or factories; a mapping gives them labels. The first is the one that the
            tables compare with the best of the others.
        seeds: how many, or which.
        budgets: the evaluations at which strategies are ranked. One run gives them all, unless a
            strategy plans by its budget.
        out: a folder for the CSV, tables and report. Each run is kept there as it finishes. A
            later bench replays it, and repeats it only if anything has changed.
        executor: makes the runs; by default they are made here, one at a time.
        progress: show a bar on standard error; by default, when that is a terminal.
    """
    factories = _labelled(strategies)
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
    budgets = sorted(set(budgets))
    _check(tasks, factories, seeds, budgets)
    folder = None if out is None else Path(out).expanduser()
    jobs = [job for task in tasks for job in _jobs(task, factories, seeds, budgets, folder)]
    with _claimed(folder) if folder else nullcontext():
        benchmark = Benchmark(_run_all(jobs, executor, progress), budgets)
        if folder:
            _write_outputs(benchmark, folder)
    return benchmark


def _labelled(
    strategies: Iterable[str | Factory] | Mapping[str, str | Factory],
) -> dict[str, Factory]:
    if isinstance(strategies, Mapping):
        return {str(label): find_strategy(strategy) for label, strategy in strategies.items()}
    listed = list(strategies)
    labels = [describe_strategy(strategy) for strategy in listed]
    _check_unique(labels, "strategies", "; give a dict of labels")
    return dict(zip(labels, map(find_strategy, listed), strict=True))


def _check(
    tasks: Sequence[Task], factories: dict[str, Factory], seeds: list[int], budgets: list[int]
) -> None:
    counts = {"task": tasks, "strategy": factories, "seed": seeds, "budget": budgets}
    for name, given in counts.items():
        if not given:
            raise InputError(f"a bench needs at least one {name}")
    if budgets[0] < 1:
        raise InputError(f"a bench's budgets must be at least 1; one is {budgets[0]}")
    _check_unique([task.name for task in tasks], "tasks")


def _check_unique(names: list[str], kind: str, advice: str = "") -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two {kind} have the same name, {name!r}{advice}")


def _jobs(
    task: Task,
    factories: dict[str, Factory],
    seeds: list[int],
    budgets: list[int],
    folder: Path | None,
) -> Iterator[_Job]:
    prepared = Recipe(PreparedTask, task, max(budgets))
    for seed, (name, factory) in itertools.product(seeds, factories.items()):
        plans_by_budget = "budget" in open_parameters(factory)
        for budget in budgets if plans_by_budget else budgets[-1:]:
            label = {"task": task.name, "strategy": name, "seed": seed, "budget": budget}
            settings = RunSettings(factory, budget, seed, top=1)
            key = digest(code_of("scene_search"), label, describe_strategy(factory), budgets)
            file = folder / "runs" / f"{key}.jsonl" if folder else None
            yield _Job(label, partial(run_job, prepared, settings, budgets), file)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    check_free([folder / _MARK], True)
    with locked(folder / _MARK):
        if not (folder / _MARK).is_file():
            taken = [name for name in (*_OUTPUTS, "runs") if (folder / name).exists()]
            if taken:
                raise InputError(
                    f"{folder} holds {taken[0]}, and no bench made it; choose another folder"
                )
            write_text(folder / _MARK, json.dumps({"format_version": FORMAT_VERSION}))
        yield


def _run_all(
    jobs: list[_Job], executor: Executor | None, progress: bool | None
) -> list[RunFigures]:
    figures = {}
    finishing = _on_workers(jobs, executor) if executor else _here(jobs)
    with Tracker("Runs", len(jobs), progress) as tracker, closing(finishing):
        for job, fresh in finishing:
            if job.file and fresh:
                with atomic(job.file) as path:
                    path.write_bytes(fresh)
            figures[job] = figures_of(fresh or job.kept())
            tracker.advance()
    return [job.label | figures[job] for job in jobs]


def _here(jobs: list[_Job]) -> Generator[tuple[_Job, bytes | None]]:
    for job in jobs:
        yield job, job.work(job.kept())


def _on_workers(jobs: list[_Job], executor: Executor) -> Generator[tuple[_Job, bytes | None]]:
    """Each job's run as it finishes. After a failure, those already under way are still given."""
    futures = {executor.submit(job.work, job.kept()): job for job in jobs}
    failure = None
    try:
        for future in _as_completed(futures):
            if future.cancelled():
                continue
            if future.exception() is None:
                yield futures[future], future.result()
            elif failure is None:
                failure = future.exception()
                for other in futures:
                    other.cancel()
    finally:
        for future in futures:
            future.cancel()
    if isinstance(failure, BrokenExecutor):
        message = "a worker died, perhaps for lack of memory; finished runs are kept"
        raise OSError(message) from failure
    if failure:
        raise failure


def _as_completed(futures: Iterable[Future[Any]]) -> Iterator[Future[Any]]:
    """As `concurrent.futures.as_completed`, but a cancellation ends the wait."""
    waiting = set(futures)
    while waiting:
        done, waiting = wait(waiting, _POLL_SECONDS, FIRST_COMPLETED)
        yield from done
        check_cancelled()


def _write_outputs(benchmark: Benchmark, folder: Path) -> None:
    from scene_search.bench.report import csv_text, report_page  # Matplotlib is slow to import

    texts = csv_text(benchmark), benchmark.markdown(), report_page(benchmark)
    for name, text in zip(_OUTPUTS, texts, strict=True):
        write_text(folder / name, text)
