"""The code in the README, the docs and the examples runs."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from scene_search import read_cameras
from scene_search.cli import main
from scene_search.cli.arguments import parse
from scene_search.synthetic import Fair

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each example's arguments, and something that it prints when it has worked.
EXAMPLES = {
    "ablation.py": ("capture 8 500 out", "no hierarchy"),
    "combine.py": ("room.scene 'a tree' out", "best of this batch"),
    "custom_field.py": ("capture 20000", "evaluations"),
    "custom_renderer.py": ("", "Improved"),
    "custom_scorer.py": ("", "Improved"),
    "property_test.py": ("", "passes"),
    "write_strategy.py": ("", "HillClimb"),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, monkeypatch, photos, scene_file):
    """The current folder, holding the `capture` and `room.scene` that the docs speak of."""
    (tmp_path / "capture").symlink_to(photos)
    (tmp_path / "room.scene").symlink_to(scene_file)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, workplace):
    exec("\n".join(blocks(page, "python")), {})


def test_commands_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [m[1] for line in lines if (m := re.search(r"(?:^|bin/)scene-search (.*)", line))]
    assert len(commands) >= 4
    for command in commands:
        parse(shlex.split(command, comments=True))


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


@pytest.mark.parametrize(
    "path",
    [p for p in sorted(ROOT.glob("examples/*.py")) if "nerfstudio" not in p.name],
    ids=lambda p: p.name,
)
def test_examples_run(path, workplace, monkeypatch, capsys):
    arguments, expected = EXAMPLES[path.name]
    monkeypatch.setattr(sys, "argv", [path.name, *shlex.split(arguments)])
    monkeypatch.syspath_prepend(path.parent)
    runpy.run_path(str(path), run_name="__main__")
    assert expected in capsys.readouterr().out


def test_the_demo_finds_waldo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    assert main(["demo"]) == 0
    result = tmp_path / "demo-2" / "result.json"
    assert json.loads(result.read_text())["evaluations"] > 0
    assert Fair(0).mask(read_cameras(result)[0], "waldo").mean() > 0.01
