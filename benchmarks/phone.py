"""Encode photos as a phone would: on their side, 10-bit HDR HEVC, some blurred, exposure drifting.

Usage: python phone.py PHOTOS COUNT OUT.mov
"""

import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy import ndimage

_TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def hlg(color):
    """sRGB (H, W, 3) from 0 to 1 as a BT.2100 HLG signal, with white at 203 of 1,000 nits."""
    shown = 0.203 * color**2.4 @ _TO_2020.T
    light = shown * (shown @ (0.2627, 0.6780, 0.0593) + 1e-9)[..., None] ** (-1 / 6)
    high = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), high)


def encode(images, path, hdr=True, spoil=True):
    """`images` are (H, W, 3) uint8. Every seventh is blurred."""
    with av.open(str(path), "w") as file:
        options = {"crf": "16", "preset": "veryfast", "x265-params": "log-level=none"}
        stream = file.add_stream("libx265", 30, options)
        codec = stream.codec_context
        codec.width, codec.height = (side // 2 * 2 for side in images[0].shape[:2])
        codec.pix_fmt = "yuv420p10le"
        codec.colorspace, codec.color_primaries, codec.color_trc = (9, 9, 18) if hdr else (1, 1, 1)
        stream.set_display_rotation(-90)
        for i, image in enumerate(images):
            color = np.rot90(image)[: codec.height, : codec.width] / 255
            if spoil:
                color = ndimage.uniform_filter1d(color, 13 if i % 7 == 3 else 1, axis=0).clip(0)
                color = (color * (1 + 0.15 * np.sin(i / 9))).clip(0, 1)
            deep = np.ascontiguousarray((hlg(color) if hdr else color) * 65535, np.uint16)
            frame = av.VideoFrame.from_ndarray(deep, "rgb48le")
            frame = frame.reformat(format="yuv420p10le", dst_colorspace=codec.colorspace)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).iterdir())[: int(sys.argv[2])]
    encode([np.asarray(Image.open(file).convert("RGB")) for file in files], sys.argv[3])
