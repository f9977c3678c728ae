"""The `bench` command: its suites and its workers."""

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
from scene_search.cli.opening import check_exists, without_none
from scene_search.support.errors import needs_extra
from scene_search.support.threads import cores
from scorers.names import without_folders

_PAPER_STRATEGIES = ["egps", "pibs", "grs"]
_PAPER_CRITERIA = ["composition", "quality", "saliency"]
_BUDGETS = (50, 400)  # for the paper's two regimes: few poses, and many
_QUICK_BUDGETS = (50, 200)
_ZOOM = (1, 3)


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
    """Run a bench, and print its rankings."""
    options = without_none(options)
    if not scenes and (scorer or paper or options):
        raise InputError("--scorer, --paper, --resolution and --starts need scenes to run on")
    strategies = list(strategy)
    if not (strategies or paper):
        strategies.append("scout")
    if not only:
        strategies += _PAPER_STRATEGIES
    options |= {"raw": True} if paper else {"zoom": _ZOOM}
    tasks = _tasks(scenes, scorer or _PAPER_CRITERIA, options, device)
    with _executor(workers, scheduler) as executor:
        results = benching.bench(
            tasks or benching.quick_suite(),
            list(dict.fromkeys(strategies)),
            seeds=seeds,
            budgets=budget or (_BUDGETS if scenes else _QUICK_BUDGETS),
            out=out,
            executor=executor,
        )
    print(f"{results.markdown() if paper else results}\nSee {out / 'report.html'}")


def _tasks(
    paths: list[Path], specs: list[str], options: dict[str, Any], device: str | None
) -> list[benching.Task]:
    """Each scene with each scorer."""
    names = _numbered_if_alike([path.stem for path in paths])
    labels = _numbered_if_alike([without_folders(spec) for spec in specs])
    tasks = []
    for name, file in zip(names, _scene_files(paths), strict=True):
        scene = Recipe(nerf.load, file.absolute(), device=device)
        for label, spec in zip(labels, specs, strict=True):
            criterion = Recipe(scorers.combine, [spec], device=device)
            tasks.append(benching.Task(f"{name}, {label}", scene, criterion, options))
    return tasks


def _numbered_if_alike(names: list[str]) -> list[str]:
    return [
        name if names.count(name) == 1 else f"{name} {number}"
        for number, name in enumerate(names, 1)
    ]


def _scene_files(paths: list[Path]) -> list[Path]:
    """Captures are trained here, so that every worker has the same scene."""
    for path in paths:
        check_exists(path)
    files = [trained_with_file(path, None)[1] if is_capture(path) else path for path in paths]
    kept = [file for file in files if file and file.exists()]
    if len(kept) < len(paths):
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
            raise InputError(f"--workers must be at least 1, not {workers}")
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
