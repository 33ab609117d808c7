"""The drawn shapes of the package `easy-vqa` (Victor Zhou, MIT), with features from the pixels."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from debias_jax.data.examples import Split, VisualExample
from debias_jax.errors import UserError
from debias_jax.storage.files import DataFile

QUESTIONS = "easy_vqa:questions"
IMAGES = "easy_vqa:images"
_PARTS = ("train", "test")
_THUMBNAIL = 8


def read() -> Split[VisualExample]:
    """The questions of both parts, as one pool. The one answer stands for all ten votes."""
    split = Split[VisualExample](QUESTIONS)
    for part in _PARTS:
        for question, answer, image in DataFile(_folder() / part / "questions.json").read_json():
            key = str(len(split.examples))
            kind = "yes/no" if answer in ("yes", "no") else "other"
            split.examples.append(
                VisualExample(key, question, f"{part}/{image}", (answer,) * 10, answer, None, kind)
            )
    return split


def images() -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    for part in _PARTS:
        for path in sorted((_folder() / part / "images").glob("*.png")):
            yield f"{part}/{path.stem}", functools.partial(region_features, path)


def region_features(path: Path) -> np.ndarray:
    """A thumbnail and a box for six regions: the picture, its quarters, and what is drawn on it."""
    from PIL import Image

    with Image.open(path) as opened:
        image = opened.convert("RGB")
    pixels = np.asarray(image, np.float32)
    width, height = image.size
    background = np.median(pixels, axis=(0, 1))
    ink = np.abs(pixels - background).max(axis=2) > 30
    x, y = width // 2, height // 2
    boxes = [(0, 0, width, height), *((i, j, i + x, j + y) for i in (0, x) for j in (0, y))]
    drawn = Image.fromarray(ink).getbbox() or boxes[0]

    def describe(box: tuple[int, int, int, int]) -> np.ndarray:
        thumbnail = image.crop(box).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)
        return np.append((background - np.asarray(thumbnail)) / 255, np.array(box) / width)

    return np.array([describe(box) for box in [*boxes, drawn]], np.float32)


def _folder() -> Path:
    package = importlib.util.find_spec("easy_vqa")
    if package is None or package.origin is None:
        raise UserError("This data comes in a package of its own. Run: pip install easy-vqa")
    return Path(package.origin).parent / "data"
