"""The command line's grammar."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_SCENE = "a scene file, splats (.ply, .splat, .spz), or a capture, which is trained once"
_SCORERS = (
    "saliency, quality, composition, text:PROMPT, object:PROMPT, include:PROMPT, exclude:PROMPT, "
    "count:PROMPT, match:FILE, depth:FILE, distance:D, visible:X,Y,Z, hidden:X,Y,Z or "
    "module:attribute; repeat it to blend several, and weigh one as in 2*quality"
)
_STRATEGIES = "scout (default), egps, pibs, grs, pan, nevergrad:NAME, optuna:NAME, module:attribute"
_SPECS: dict[str, Any] = {"action": "append", "default": [], "metavar": "SPEC"}


class _Command(ArgumentParser):
    """Takes its positional arguments before, between or after its options."""

    _mixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._mixing:  # argparse calls back, once for the options and once for the rest
            return super().parse_known_args(args, namespace)
        self._mixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._mixing = False


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    """Read the command line's `arguments`. Bad usage exits with 2.

    Returns:
        The command's function as `module:name`, under "command", and that function's arguments.
    """
    top = _parser()
    options = vars(top.parse_args(arguments))
    is_find = options["command"] == "searching:find"
    if is_find and (options["text"] is None) == (options["picture"] is None):
        top.error('find needs either a description, such as "a mug", or --picture')
    return options


def _parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="scene-search", description="Find the picture you want inside a captured 3D scene."
    )
    subparsers = top.add_subparsers(required=True, metavar="COMMAND", parser_class=_Command)
    # By name: what adds its options, the module with its function, and its purpose.
    commands = {
        "demo": (
            _demo,
            "demo",
            "Generate a scene, train a NeRF on photos of it, and look for Waldo.",
        ),
        "train": (_train, "training", "Train a scene from photos or a video."),
        "pose": (
            _pose,
            "training",
            "Write a capture's photos with their poses, for another tool to train on.",
        ),
        "render": (_render, "render", "Render a file of cameras, one PNG for each frame."),
        "search": (_search, "searching", "Search a scene for the views that a scorer likes best."),
        "find": (_find, "searching", "Find a thing and frame it. Exits with 3 if it is not there."),
        "tour": (_tour, "exporting", "Film a smooth path through the views of a result."),
        "export": (
            _export,
            "exporting",
            "Write the cameras of a result or a tour for another tool.",
        ),
        "bench": (
            _bench,
            "bench",
            "Compare strategies: on generated scenes, or on the ones given.",
        ),
    }
    for name, (add_options, module, purpose) in commands.items():
        parser = subparsers.add_parser(name, help=purpose, description=purpose)
        parser.set_defaults(command=f"{module}:{name}")
        add_options(parser)
    return top


def _demo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="default: a new folder, demo")
    add("--seed", type=int, default=0, help="picks the scene")
    _add_shared(parser, "--device", "--overwrite")


def _train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("capture", type=Path, help="a folder of photos, with or without poses, or a video")
    add("--out", type=Path, required=True, metavar="SCENE", help="the file to write")
    add("--model", choices=("fast", "ngp", "classic"), help="default: fast")
    add("--seconds", type=float, metavar="N", help="default: by the number of pixels, up to 270")
    add("--downscale", type=float, metavar="K", help="relative to the largest photos present")
    add("--holdout", type=int, metavar="K", help="test on every Kth photo; default: train on all")
    add("--resume", type=Path, metavar="SCENE", help="continue training this scene")
    add("--bake", action="store_true", help="save a torch model in the fast form")
    add("--seed", type=int, default=0)
    add("--json", action="store_true", dest="as_json", help="print the figures as one object")
    _add_shared(parser, "--device", "--overwrite")


def _pose(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("capture", type=Path, help="such as a video, or photos without poses")
    add("--out", type=Path, required=True, metavar="DIR")
    _add_shared(parser, "--overwrite")


def _render(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", type=Path, help=_SCENE)
    add(
        "--cameras",
        type=Path,
        required=True,
        metavar="FILE",
        help="transforms.json, result.json, or a camera path of nerfstudio or instant-ngp",
    )
    add("--out", type=Path, required=True, metavar="DIR")
    add("--size", type=_size, metavar="WxH", help="keeps each frame's vertical field of view")
    add("--field-only", action="store_true", help="leave out the detail warped in from the photos")
    _add_shared(parser, "--device", "--overwrite", "--dataparser")


def _search(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", type=Path, help=_SCENE)
    add("--scorer", **_SPECS, help=_SCORERS)
    add("--minimise", "--minimize", **_SPECS, help="a scorer whose value should be low")
    add("--require", **_SPECS, help='a constraint, such as "include:a bicycle" or "quality>=0.6"')
    add("--out", type=Path, required=True, metavar="DIR")
    add("--strategy", default="scout", metavar="NAME", help=_STRATEGIES)
    add("--budget", type=int, metavar="N", help="evaluations; default: 200, or none with --seconds")
    add("--seconds", type=float, metavar="N", help="stop after this long")
    add("--target", type=float, metavar="SCORE", help="stop on reaching this score")
    add("--seed", type=int, default=0, metavar="S")
    add("--size", type=_size, metavar="WxH", help="of the pictures; default: as trained")
    add("--fov", type=float, metavar="DEGREES", help="vertical; default: as wide as the photos")
    add("--resolution", type=int, metavar="N", help="short side of scored views; default: 224")
    add("--zoom", type=float, metavar="MAX", help="also search zoom, from 1 to this")
    add("--roll", type=float, metavar="DEGREES", help="also search roll, this far each way")
    add("--top", type=int, default=5, metavar="N", help="distinct views to return; default: 5")
    add("--batch-size", type=int, default=8, metavar="N", help="candidates for each ask")
    add("--starts", type=int, metavar="N", help="score only this many training poses first")
    add("--trust", type=float, metavar="COVERAGE", help="the least that is scored; default: 0.8")
    add("--raw", action="store_true", help="as in the paper: no trust rule, re-scoring or locating")
    _add_shared(parser, "--device", "--overwrite", "--resume", "--up")


def _find(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", type=Path, help=_SCENE)
    add("text", nargs="?", help='a description, such as "a mug"')
    add("--picture", type=Path, metavar="FILE", help="or an example picture of it")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--size", type=_size, metavar="WxH", help="of the pictures; default: as trained")
    add("--fill", type=float, metavar="SHARE", help="of the frame's shorter side; default: 0.6")
    add("--place", type=float, nargs=2, metavar=("X", "Y"), help="default: 0.5 0.5, the middle")
    add("--views", type=int, metavar="N", help="of each instance; default: 1, or 4 with --like")
    add(
        "--like",
        type=Path,
        metavar="VIEW",
        help="more views like this one, such as run/view_01.png",
    )
    add("--most", type=int, metavar="N", help="instances to report; default: 5")
    add("--confidence", type=float, metavar="P", help="the least that is reported; default: 0.5")
    add("--seed", type=int, default=0, metavar="S")
    _add_shared(parser, "--device", "--overwrite", "--resume", "--up")


def _tour(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", type=Path, help=_SCENE)
    add("result", type=Path, metavar="RESULT", help="a result's folder, or a transforms.json")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--seconds", type=float, metavar="N", help="default: by the length of the path")
    add("--fps", type=float, default=30, metavar="N", help="default: 30")
    add("--size", type=_size, metavar="WxH", help="keeps each view's vertical field of view")
    add("--field-only", action="store_true", help="quicker, without the photos' detail")
    _add_shared(parser, "--device", "--overwrite", "--up")


def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--to", required=True, choices=("transforms", "nerfstudio", "ngp", "colmap", "gltf"))
    add("--out", type=Path, required=True, metavar="FILE", help="for colmap, a folder")
    _add_shared(parser, "--overwrite", "--dataparser")


def _bench(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scenes", type=Path, nargs="*", metavar="SCENE", help="default: the quick suite")
    add(
        "--strategy",
        action="append",
        default=[],
        metavar="NAME",
        help="ranked beside egps, pibs and grs",
    )
    add("--only", action="store_true", help="leave those three out")
    add("--scorer", **_SPECS, help="for each scene; default: composition, quality and saliency")
    add("--paper", action="store_true", help="the paper's three strategies, space and raw scores")
    add("--seeds", type=int, default=3, metavar="N", help="default: 3")
    add("--budget", type=int, nargs="+", metavar="N", help="default: 50 400; quick suite: 50 200")
    add("--resolution", type=int, metavar="N", help="short side of scored views; default: 224")
    add("--starts", type=int, metavar="N", help="training poses to start from; default: all")
    add("--out", type=Path, default=Path("bench"), metavar="DIR", help="default: bench")
    workers = parser.add_mutually_exclusive_group().add_argument
    workers("--workers", type=int, metavar="N", help="processes on this machine")
    workers("--scheduler", metavar="ADDRESS", help="of a Dask cluster")
    _add_shared(parser, "--device")


def _add_shared(parser: ArgumentParser, *flags: str) -> None:
    """Add options that several commands have."""
    options: dict[str, dict[str, Any]] = {
        "--device": {"help": "for torch models, such as cuda; default: the best"},
        "--overwrite": {"action": "store_true", "help": "replace existing output"},
        "--dataparser": {
            "type": Path,
            "metavar": "FILE",
            "help": "nerfstudio's dataparser_transforms.json",
        },
        "--resume": {"action": "store_true", "help": "continue the search in DIR"},
        "--up": {"type": _axis, "metavar": "AXIS", "help": "of splats, as in --up=-y"},
    }
    for flag in flags:
        parser.add_argument(flag, **options[flag])


def _axis(text: str) -> list[int]:
    match = re.fullmatch(r"([-+]?)([xyz])", text.lower())
    if not match:
        raise ArgumentTypeError(f"expected x, y, z, -x, -y or -z, not {text!r}")
    sign = -1 if match[1] == "-" else 1
    return [sign if axis == match[2] else 0 for axis in "xyz"]


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text)
    if not match:
        raise ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 1920x1080, not {text!r}")
    return int(match[1]), int(match[2])
