"""The `bench` command: its suites and its workers."""

from __future__ import annotations

import multiprocessing
import os
import re
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nerf
import scorers
from nerf.capture import is_capture
from nerf.loading import trained_file
from scene_search import InputError, Recipe
from scene_search import bench as benching
from scene_search._threads import cores
from scene_search.errors import needs_extra
from scene_search.plugins import load_attribute
from scorers.names import NAMES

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
    stems = [path.stem for path in scenes]
    tasks = [
        benching.Task(
            f"{path.stem if stems.count(path.stem) == 1 else path}, {spec}",
            _scene(path, device),
            _scorer(spec, device),
            options,
        )
        for path in scenes
        for spec in scorer or CRITERIA
    ]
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


def _scene(path: Path, device: str | None) -> Recipe:
    if is_capture(path):  # trained here, so that workers do not each train it
        path = trained_file(nerf.read_capture(path), None)
    return Recipe(nerf.load, path.absolute(), device=device)


def _scorer(spec: str, device: str | None) -> Recipe:
    """A recipe that changes with the file or the code that the spec names."""
    name, _, argument = re.sub(r"^[-+.\d\s]+\*\s*", "", spec).partition(":")
    own = argument and name not in NAMES
    return Recipe(_named, spec, device, load_attribute(f"{name}:{argument}") if own else argument)


def _named(spec: str, device: str | None, source: object) -> Any:
    return scorers.combine([spec], device=device)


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
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        yield None
