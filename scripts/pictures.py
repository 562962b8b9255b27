"""Draws the manual's pictures: some panels from the report on each shipped config.

Usage: pictures.py PATH/TO/resolvent
"""

import base64
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

PROJECT = Path(__file__).resolve().parent.parent
IMAGES = ["start", "solution", "reference"]
PANELS = {
    "ct": IMAGES,
    "seismic": IMAGES,
    "pet": IMAGES,
    "spect": IMAGES,
    "mri": ["mask", "magnitude", "reference"],
    "denoise": IMAGES,
    "regression": ["solution", "objective", "test_accuracy"],
    "crf-grid": ["noisy", "denoised", "clean"],
    "tune-mri": ["ssim of the trials", "best ssim so far"],
}
PANEL_WIDTH = 300


def report(program: str, name: str) -> dict[str, Image.Image]:
    """The panels of the report on a config's result, by title less its units."""
    with tempfile.TemporaryDirectory() as folder:
        config = PROJECT / "configs" / f"{name}.toml"
        command, ending = ("tune", "tune") if name.startswith("tune") else ("run", "result")
        subprocess.run([program, command, config], cwd=folder, check=True)
        arguments = ["report", f"{name}.{ending}.h5", "-o", "page.html"]
        subprocess.run([program, *arguments], cwd=folder, check=True)
        page = Path(folder, "page.html").read_text()
    found = re.findall(r'<img alt="([^"(]*)(?: \(.*?)?" src="data:image/png;base64,([^"]*)"', page)
    return {title: Image.open(io.BytesIO(base64.b64decode(text))) for title, text in found[::-1]}


def strip(panels: list[Image.Image]) -> Image.Image:
    """The panels side by side, small, and without the blank bands that a flat picture leaves."""
    width, height = panels[0].size
    row = Image.new("RGB", (width * len(panels), height))
    for index, panel in enumerate(panels):
        row.paste(panel, (index * width, 0))
    bands = [row.crop((0, top, row.width, top + 8)) for top in range(0, height - 7, 8)]
    inked = [ImageOps.invert(band).getbbox() is not None for band in bands]
    kept = [band for index, band in enumerate(bands) if any(inked[max(index - 1, 0) : index + 1])]
    row = Image.new("RGB", (row.width, 8 * len(kept)))
    for index, band in enumerate(kept):
        row.paste(band, (0, 8 * index))
    small = ImageOps.scale(row, PANEL_WIDTH / width, Image.Resampling.LANCZOS)
    return small.convert("L")


if __name__ == "__main__":
    for name, titles in PANELS.items():
        panels = report(sys.argv[1], name)
        strip([panels[title] for title in titles]).save(
            PROJECT / f"docs/pictures/{name}.png", optimize=True
        )
