import json
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from scene_search import InputError, read_cameras, search
from scene_search.protocols.scorer import Function


def red(image):
    return image[..., 0].mean()


def test_result_json_is_a_transforms_file_for_its_stills(compass, tmp_path):
    result = search(compass, red, budget=24, size=(40, 20), top=3)
    result.save(tmp_path)
    saved = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert (saved["format_version"], saved["evaluations"]) == (1, 24)
    assert (saved["status"], saved["cvir"], saved["mcvir"]) == (
        result.status,
        result.cvir,
        result.mcvir,
    )
    assert saved["settings"]["seed"] == 0 and "numpy" in saved["versions"]
    cameras = read_cameras(tmp_path / "result.json")
    assert cameras == result.cameras
    for frame, expected in zip(saved["frames"], compass.render(cameras).to_uint8(), strict=True):
        still = np.asarray(Image.open(tmp_path / frame["file_path"]))
        assert still.shape == (20, 40, 3) and (still == expected).all()
        assert frame["score"] == pytest.approx(red(still / 255), abs=0.005)
    assert len((tmp_path / "history.jsonl").read_text().splitlines()) == 1 + 12 + 24


def test_a_result_is_replaced_only_on_request(compass, tmp_path):
    search(compass, red, budget=8, top=3).save(tmp_path)
    (tmp_path / "view_99.png").write_text("mine")
    before, second = (tmp_path / "result.json").read_text(), search(compass, red, budget=9, top=1)
    with pytest.raises(InputError, match="exists"):
        second.save(tmp_path)
    assert (tmp_path / "result.json").read_text() == before
    second.save(tmp_path, overwrite=True)
    assert sorted(p.name for p in tmp_path.glob("*.png")) == ["view_01.png", "view_99.png"]


def test_the_report_is_self_contained_and_keeps_text_as_text(compass, tmp_path):
    name = '<script>alert("é")</script>'
    search(compass, 2 * Function(red, name=name), budget=8, top=2).save(tmp_path)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags) and f"2 * {name}" in texts
    links = [a.get("src") or a["href"] for _, a in tags if {"src", "href"} & a.keys()]
    assert all(link.startswith("data:") for link in links)
    assert sum(tag == "img" for tag, _ in tags) == 5  # two views, the training view, two charts
