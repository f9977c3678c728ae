"""Running a bench, here or on an executor's workers."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from scene_search.bench.runs import Task, figures_of, run
from scene_search.bench.tables import Benchmark
from scene_search.engine.replay import FORMAT_VERSION
from scene_search.io.files import atomic, check_free, locked, write_text
from scene_search.strategies.names import Factory, describe_strategy, find_strategy, hints_for
from scene_search.support.errors import InputError
from scene_search.support.identity import code_of, digest
from scene_search.support.progress import Tracker

OUTPUTS = ("results.csv", "tables.md", "report.html")
_MARK = "bench.json"  # says that a folder's outputs may be brought up to date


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
        strategies: names or factories; a mapping gives them labels. The first is the one that the
            tables compare with the best of the others.
        seeds: how many, or which.
        budgets: the evaluations at which strategies are ranked. One run gives them all, unless a
            strategy plans by its budget.
        out: a folder for the CSV, tables and report. Each run is kept there as it finishes. A
            later bench replays it, and repeats it only if anything has changed.
    """
    if not isinstance(strategies, Mapping):
        given = list(strategies)
        if len(strategies := {describe_strategy(each): each for each in given}) < len(given):
            raise InputError("two strategies have the same name; give a dict of labels")
    factories = {name: find_strategy(strategy) for name, strategy in strategies.items()}
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
    budgets = sorted(set(budgets))
    if not (tasks and factories and seeds and budgets) or budgets[0] < 1 or min(seeds) < 0:
        raise InputError("a bench needs tasks, strategies, seeds from 0 up and positive budgets")
    if len({task.name for task in tasks}) < len(tasks):
        raise InputError("two tasks have the same name")

    jobs, labels = {}, {}
    for task in tasks:
        key = uuid4().hex
        for seed, (name, factory) in itertools.product(seeds, factories.items()):
            for budget in budgets if "budget" in hints_for(factory) else budgets[-1:]:
                label = {"task": task.name, "strategy": name, "seed": seed, "budget": budget}
                job = digest(code_of("scene_search"), label, describe_strategy(factory), budgets)
                jobs[job] = partial(run, task, key, factory, seed, budget, budgets)
                labels[job] = label

    folder = None if out is None else Path(out).expanduser()
    with _claimed(folder) if folder else contextlib.nullcontext():
        done, finishing = {}, _finish(jobs, folder, executor)
        with Tracker("Runs", len(jobs), progress) as bar, contextlib.closing(finishing):
            for job, finished in finishing:
                if folder and finished:
                    with atomic(_file(folder, job)) as path:
                        path.write_bytes(finished)
                done[job] = figures_of(finished or _kept(folder, job))
                bar.advance()
        benchmark = Benchmark([label | done[job] for job, label in labels.items()], budgets)
        if folder:
            from scene_search.bench.report import csv_text, report_page

            texts = csv_text(benchmark), benchmark.markdown(), report_page(benchmark)
            for name, text in zip(OUTPUTS, texts, strict=True):
                write_text(folder / name, text)
    return benchmark


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    check_free([folder / _MARK], True)
    with locked(folder / _MARK):
        if not (folder / _MARK).is_file():
            if any((folder / name).exists() for name in (*OUTPUTS, "runs")):
                raise InputError(
                    f"{folder} holds other results than a bench's; choose another folder"
                )
            write_text(folder / _MARK, json.dumps({"format_version": FORMAT_VERSION}))
        yield


def _file(folder: Path, job: str) -> Path:
    return folder / "runs" / f"{job}.jsonl"


def _kept(folder: Path | None, job: str) -> bytes:
    """Empty if there is none."""
    return _file(folder, job).read_bytes() if folder and _file(folder, job).is_file() else b""


def _finish(
    jobs: dict[str, Any], folder: Path | None, executor: Executor | None
) -> Generator[tuple[str, bytes | None]]:
    """Each job's run as it finishes. After a failure, those already under way are still given."""
    if executor is None:
        yield from ((job, work(_kept(folder, job))) for job, work in jobs.items())
        return
    futures = {executor.submit(work, _kept(folder, job)): job for job, work in jobs.items()}
    failure = None
    try:
        for future in as_completed(futures):
            if future.cancelled():
                continue
            if (error := future.exception()) is None:
                yield futures[future], future.result()
            elif failure is None:
                failure = error
                for other in futures:
                    other.cancel()
    finally:
        for future in futures:
            future.cancel()
    if isinstance(failure, BrokenExecutor):
        raise OSError(
            "a worker died, perhaps for lack of memory; finished runs are kept"
        ) from failure
    if failure:
        raise failure
