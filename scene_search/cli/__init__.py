"""The `scene-search` command: the only code that joins `scene_search`, `nerf` and `scorers`."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from scene_search.cli.arguments import parse
from scene_search.support.errors import InputError
from scene_search.support.signals import kills_interrupt

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = parse(arguments)
    from scene_search.cli import commands  # slow to import, so `--help` goes without it

    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # for the user's own module:attribute
    try:
        with warnings.catch_warnings(), kills_interrupt():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            return getattr(commands, options.pop("command"))(**options) or 0
    except (InputError, OSError) as error:
        print(f"scene-search: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
