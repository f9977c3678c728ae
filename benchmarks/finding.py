"""Does `find` return the thing, and say so when it is absent? Beside two baselines.

Usage: python finding.py TARGETS.json SCENE OUT [--baselines]
       python finding.py waldo FOLDER OUT [--baselines] [--seeds FIRST PRESENT ABSENT]

The second form generates and trains its scenes, and keeps them in FOLDER. Each writes a contact
sheet of the first view returned, and its figures as JSON.
"""

import argparse
import functools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import nerf
import scorers
from scene_search import search
from scene_search.synthetic import Fair, portrait
from scorers.imaging.pictures import resized
from scorers.models.clip import load_clip
from scorers.models.shared import Runtime

WALDO = "Waldo in a red and white striped shirt, bobble hat and glasses"


def hits(scene, camera, centre, radius):
    """Centred, a quarter to one and a half frames across, and not hidden."""
    camera = camera.resized(np.ceil(camera.size[0] * 160 / camera.size.min()))
    pixel, depth = (part[0, 0] for part in camera.project(np.array([centre])))
    across = 2 * camera.focal[0, 1] * radius / depth
    if not (abs(pixel / camera.size[0] - 0.5).max() <= 0.25 and 40 <= across <= 240):
        return False
    view, rays = scene.render(camera), camera.rays()[0]
    y, x = np.indices(camera.shape) + 0.5
    disc = np.hypot(x - pixel[0], y - pixel[1]) < across / 2
    z = np.where(view.opacity[0] > 0.5, view.depth[0], 1e12)[disc]
    offset = camera.positions[0] - centre
    distance = np.linalg.norm(offset)
    clear = z * np.linalg.norm(rays[disc], axis=1) >= max(distance - 1.5 * radius, 0.6 * distance)
    inside = np.linalg.norm(offset + z[:, None] * rays[disc], axis=1) < radius
    return bool(clear.mean() >= 2 / 3 and inside.mean() >= 0.2)


@functools.lru_cache(1)
def photo_embeddings(scene):
    clip = load_clip("ViT-B-32-quickgelu", None, Runtime.of(None))
    photos = [resized(scene.photo(i).color[0], 224, 224) for i in range(len(scene.cameras))]
    return clip, clip.embed_images(np.array(photos))


def baselines(scene, prompt, zoom):
    """The cameras that whole-frame CLIP picks: after 400 evaluations of EGPS, and among photos."""
    result = search(scene, scorers.Text(prompt), strategy="egps", zoom=zoom, budget=400, raw=True)
    clip, photos = photo_embeddings(scene)
    best = int((photos @ clip.embed_texts([prompt])[0]).argmax())
    return {"egps": result.cameras[0], "photo": scene.cameras[best]}


def attempt(scene, judge, label, target, query, compare):
    """One query's row of figures, and its pictures."""
    began = time.perf_counter()
    result = scorers.find(scene, **query)
    still = result.stills().to_uint8()[0] if result.best else None
    row = {"query": label, "present": bool(target), "seconds": time.perf_counter() - began}
    row |= {"found": len(result.found), "confidence": [lead.confidence for lead in result.found]}
    if target:
        row["right"] = still is not None and any(hits(judge, result.cameras[0], *t) for t in target)
    else:
        row["right"] = result.status == "not_found"
    pictures = [(f"{label}: {'right' if row['right'] else 'WRONG'}", still)]
    if compare and target:
        zoom = result.space.ranges.get("zoom", (1, 6))
        for name, camera in baselines(scene, query.get("text", WALDO), zoom).items():
            row[name] = any(hits(judge, camera, *t) for t in target)
            pictures.append((f"{name}: {row[name]}", scene.render(camera).to_uint8()[0]))
    print(json.dumps(row), flush=True)
    return row, pictures


def labelled(path, scene_file, compare):
    scene, targets = nerf.load(scene_file), json.loads(Path(path).read_text())
    began = time.perf_counter()
    scorers.find(scene, "a chair")
    print(f"First query, with loading and any indexing: {time.perf_counter() - began:.0f} s")
    for each in targets["present"]:
        spheres = [(s["centre"], s["radius"]) for s in each.get("instances", [each])]
        yield attempt(scene, scene, each["prompt"], spheres, {"text": each["prompt"]}, compare)
    for prompt in targets["absent"]:
        yield attempt(scene, scene, prompt, None, {"text": prompt}, compare)


def waldo(folder, seeds, query, compare):
    first, present, absent = seeds
    for seed in range(first, first + present + absent):
        fair = Fair(seed, waldo=seed < first + present, decoys=3)
        path = Path(folder) / f"fair{seed}{'' if seed < first + present else '_absent'}.scene"
        if not path.exists():
            with tempfile.TemporaryDirectory() as photos:
                nerf.train(fair.photograph(photos), rays=5_000_000, downscale=2).save(path)
        target = [(t.centre, t.radius) for t in fair.things if t.name == "waldo"]
        row, pictures = attempt(nerf.load(path), fair, f"seed {seed}", target, query, compare)
        mask = fair.mask(fair.cameras.resized((512, 320)), "waldo")
        yield row | {"widest": float(mask.any(axis=1).mean(axis=1).max())}, pictures


def contact_sheet(pictures, columns=6, side=260):
    sheet = Image.new("RGB", (columns * side, -(-len(pictures) // columns) * (side * 3 // 4 + 14)))
    for i, (label, pixels) in enumerate(pictures):
        corner = i % columns * side, i // columns * (side * 3 // 4 + 14)
        if pixels is not None:
            picture = Image.fromarray(pixels)
            picture.thumbnail((side - 4, side * 3 // 4))
            sheet.paste(picture, (corner[0], corner[1] + 12))
        ImageDraw.Draw(sheet).text(corner, label + ("" if pixels is not None else ", not found"))
    return sheet


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("targets", "scene", "out"):
        parser.add_argument(name)
    parser.add_argument("--baselines", action="store_true")
    parser.add_argument("--seeds", type=int, nargs=3, default=(100, 20, 10))
    parser.add_argument("--text", action="store_true", help="describe Waldo; default: show him")
    args = parser.parse_args()
    if args.targets == "waldo":
        query = {"text": WALDO} if args.text else {"picture": portrait()}
        runs = list(waldo(args.scene, args.seeds, query, args.baselines))
    else:
        runs = list(labelled(args.targets, args.scene, args.baselines))
    rows, out = [row for row, _ in runs], Path(args.out)
    out.mkdir(parents=True, exist_ok=True)
    (out / "figures.json").write_text(json.dumps(rows, indent=1))
    contact_sheet([picture for _, pictures in runs for picture in pictures]).save(out / "sheet.png")
    for name, present in ("right", True), ("right", False), ("egps", True), ("photo", True):
        if marks := [row[name] for row in rows if row["present"] == present and name in row]:
            print(f"{'present' if present else 'absent'}, {name}: {sum(marks)} of {len(marks)}")
    seconds = [row["seconds"] for row in rows]
    print(f"Seconds a query: median {np.median(seconds):.1f}, longest {max(seconds):.1f}")


if __name__ == "__main__":
    main()
