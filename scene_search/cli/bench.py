"""The `bench` command: its suites and its workers."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nerf
import scorers
from nerf.capture import is_capture
from nerf.loading import trained_with_file
from scene_search import InputError, Recipe
from scene_search import bench as benching
from scene_search.support.errors import blame, needs_extra
from scene_search.support.threads import cores
from scorers.names import without_folders

PAPER = ["egps", "pibs", "grs"]
CRITERIA = ["composition", "quality", "saliency"]


def bench(
    scenes: list[Path],
    strategy: list[str],
    only: bool,
    scorer: list[str],
    paper: bool,
    seeds: int,
    budget: list[int] | None,
    out: Path,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    **options: Any,
) -> None:
    options = {name: value for name, value in options.items() if value is not None}
    if not scenes and (scorer or paper or options):
        raise InputError("--scorer, --paper, --resolution and --starts need scenes to run on")
    strategies = dict.fromkeys((strategy or ["scout"] * (not paper)) + PAPER * (not only))
    options |= {"raw": True} if paper else {"zoom": (1, 3)}
    tasks, stems = [], [path.stem for path in scenes]
    for number, (path, file) in enumerate(zip(scenes, _scene_files(scenes), strict=True), 1):
        name = path.stem if stems.count(path.stem) == 1 else f"{path.stem} {number}"
        scene, specs = Recipe(nerf.load, file.absolute(), device=device), scorer or CRITERIA
        labels = [without_folders(spec) for spec in specs]
        for place, (spec, label) in enumerate(zip(specs, labels, strict=True), 1):
            label += f" {place}" * (labels.count(label) > 1)
            criterion = Recipe(scorers.combine, [spec], device=device)
            tasks.append(benching.Task(f"{name}, {label}", scene, criterion, options))
    with _executor(workers, scheduler) as executor:
        results = benching.bench(
            tasks or benching.quick_suite(),
            list(strategies),
            seeds=seeds,
            budgets=budget or (50, 400 if scenes else 200),
            out=out,
            executor=executor,
        )
    print(f"{results.markdown() if paper else results}\nSee {out / 'report.html'}")


def _scene_files(paths: list[Path]) -> list[Path]:
    """Captures are trained here, so that every worker has the same scene."""
    for path in paths:
        with blame(str(path)):
            path.stat()
    files = [trained_with_file(path, None)[1] if is_capture(path) else path for path in paths]
    if len(kept := [file for file in files if file and file.exists()]) < len(paths):
        raise InputError("the cache has no room for these captures' scenes; train them to files")
    return kept


@contextmanager
def _executor(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler:
        with needs_extra("bench", "a cluster"):
            from distributed import Client
        with Client(scheduler) as client:
            yield client.get_executor(pure=False)
    elif workers is not None:
        if workers < 1:
            raise InputError("--workers must be at least 1")
        for library in ("NUMBA", "OMP", "OPENBLAS"):  # the workers share the cores
            os.environ.setdefault(f"{library}_NUM_THREADS", str(max(cores() // workers, 1)))
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, context, _end_with_parent) as pool:
            try:
                yield pool
            except KeyboardInterrupt:  # the pool would wait for the runs under way
                for worker in multiprocessing.active_children():
                    worker.kill()
                raise
    else:
        yield None


def _end_with_parent() -> None:
    """Make a worker exit when the command does, even if that is killed outright."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
