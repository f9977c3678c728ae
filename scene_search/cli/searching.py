"""The `search` and `find` commands. Each logs into its result folder as it goes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import scene_search
import scorers
from scene_search import InputError, Log, Result
from scene_search.cli.opening import check_exists, load_scene, without_none
from scene_search.io.transforms import read_still
from scene_search.report.folder import LISTING, LOG, NEXT_LOG, result_files
from scene_search.strategies.names import find_strategy
from scorers.names import without_folders

_EXIT_CODES = {"found": 0, "not_found": 3}  # these are answers, even with no view to show
_VIEWS_WITH_LIKE = 4


def search(
    scene: Path,
    scorer: list[str],
    minimise: list[str],
    require: list[str],
    out: Path,
    zoom: float | None,
    roll: float | None,
    up: list[int] | None,
    device: str | None,
    resume: bool,
    overwrite: bool,
    **options: Any,
) -> int:
    """Search a scene, save the result, and return the exit status."""
    find_strategy(options["strategy"])  # a misspelling shows before any model loads
    if zoom is not None:
        options["zoom"] = min(zoom, 1), max(zoom, 1)
    if roll is not None:
        options["roll"] = -abs(roll), abs(roll)

    def run(log: Log) -> Result:
        check_exists(scene)
        criterion = scorers.combine(scorer, minimise, require, device=device)
        loaded = load_scene(scene, device, up)
        result = scene_search.search(loaded, criterion, log=log, **without_none(options))
        specs = {"scorer": scorer, "minimise": minimise, "require": require}
        result.settings["specs"] = {k: [*map(without_folders, v)] for k, v in specs.items()}
        return result

    return _run_and_save(run, out, resume, overwrite)


def find(
    scene: Path,
    out: Path,
    like: Path | None,
    up: list[int] | None,
    resume: bool,
    overwrite: bool,
    **options: Any,
) -> int:
    """Find a thing, save the result, and return the exit status."""
    if like:
        read_still(like)  # a wrong path shows before any training
        options |= {"like": like, "views": options["views"] or _VIEWS_WITH_LIKE}

    def run(log: Log) -> Result:
        loaded = load_scene(scene, options["device"], up)
        return scorers.find(loaded, log=log, **without_none(options))

    return _run_and_save(run, out, resume, overwrite)


def _run_and_save(run: Callable[[Log], Result], out: Path, resume: bool, overwrite: bool) -> int:
    with _logging_in(out, resume, overwrite) as log:
        try:
            result = run(log)
            answered = result.best or result.status in _EXIT_CODES
            if answered:
                result.save(out, overwrite=True)
        except BaseException:
            if log.written:
                print(f"The work so far is in {log.path}; add --resume to go on.", file=sys.stderr)
            raise
    if not answered:
        summary = result.summary().replace("\n", " ")
        raise InputError(f"no view in the space can be returned. {summary}")
    print(f"{result.summary()}\nSee {out / 'report.html'}")
    return _EXIT_CODES.get(result.status, 0)


@contextmanager
def _logging_in(folder: Path, resume: bool, overwrite: bool) -> Iterator[Log]:
    """Hold a folder for one search, until its result is saved. An earlier one stays whole."""
    with result_files(folder).locked():
        if resume and (folder / NEXT_LOG).is_file():
            name = NEXT_LOG
        elif resume and (folder / LOG).is_file():
            name = LOG
        else:
            result_files(folder).check(overwrite)
            name = NEXT_LOG if (folder / LISTING).exists() else LOG
        yield Log(folder / name, resume=resume, overwrite=overwrite)
