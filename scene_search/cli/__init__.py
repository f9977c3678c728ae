"""The `scene-search` command: the only code that joins `scene_search`, `nerf` and `scorers`."""

import pkgutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from scene_search.cli.arguments import parse
from scene_search.support.errors import InputError
from scene_search.support.signals import kills_interrupt

_BAD_INPUT = 1
_INTERRUPTED = 130  # as shells report Ctrl-C


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` give, or else `sys.argv`, and return its exit status."""
    options = parse(arguments)
    # Commands are slow to import, so only the one that is wanted is, and `--help` needs none.
    command = pkgutil.resolve_name(f"{__name__}.{options.pop('command')}")
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)  # for the user's own module:attribute
    try:
        with warnings.catch_warnings(), kills_interrupt():
            warnings.showwarning = _show_warning
            return command(**options) or 0
    except (InputError, OSError) as error:
        print(f"scene-search: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
