"""The parts of a self-contained HTML page. Every text that they take is escaped."""

import base64
import io
from html import escape
from typing import Any

from matplotlib.figure import Figure
from PIL import Image, ImageOps

_LONGEST = 1024  # pixels along a picture in a page, which is about as wide as the page
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
section { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
section.pair { grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)) }
p { white-space: pre-line }
figure { margin: 0 } figcaption { color: #4a5568; overflow-wrap: anywhere }
img { display: block; width: 100%; max-height: 70vh; object-fit: contain; object-position: left }
th { text-align: left; padding-right: 2rem; font-weight: 600 } td { overflow-wrap: anywhere }
.wide { overflow-x: auto } .wide td { white-space: nowrap; padding-right: 2rem }
"""


def page(title: str, body: str) -> str:
    """Return a whole page, from a plain `title` and an HTML `body`."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>scene-search: {escape(title)}</title><link rel="icon" href="data:,"><style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{body}
</html>
"""


def shrunk(image: Image.Image) -> Image.Image:
    """Return an `image` no larger than a page shows it."""
    return ImageOps.contain(image, (_LONGEST, _LONGEST)) if max(image.size) > _LONGEST else image


def picture(image: Image.Image, caption: str) -> str:
    """Return a figure that holds an `image`, above a plain `caption`."""
    data = io.BytesIO()
    shrunk(image).save(data, "JPEG", quality=90)
    return _figure(data, "jpeg", caption)


def new_axes() -> Any:
    """Return Matplotlib axes to draw on, and then give to `chart`."""
    axes = Figure(figsize=(5.5, 4), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def chart(axes: Any, caption: str) -> str:
    """Return a figure that holds the drawing on `axes` and its legend, above a plain `caption`."""
    data = io.BytesIO()
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    axes.figure.savefig(data, format="svg", metadata={"Date": None})
    return _figure(data, "svg+xml", caption)


def _figure(data: io.BytesIO, kind: str, caption: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'
