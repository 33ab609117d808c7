"""Images' region features in a memory-mapped file, converted once and a row at a time."""

import base64
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from debias_jax.data import generated, sources
from debias_jax.data.examples import VisualExample
from debias_jax.data.formats import easy_vqa
from debias_jax.errors import UserError
from debias_jax.progress import progress_bar
from debias_jax.storage import cache
from debias_jax.storage.files import DataFile, digest, write_json
from debias_jax.text import list_some

Images = Iterator[tuple[str, Callable[[], np.ndarray]]]
"""Each image's id, and what decodes its `[regions, features]`, so that it can be skipped."""

_FORMAT_VERSION = 1
_MADE_HERE: dict[str, Callable[[], Images]] = {
    easy_vqa.IMAGES: easy_vqa.images,
    generated.REGIONS: generated.images,
    generated.STAND_IN_REGIONS: generated.stand_in_images,
}


@dataclasses.dataclass(frozen=True)
class RegionStore:
    source: str
    rows: dict[str, int]
    features: np.ndarray
    """`[images, regions, features]`."""
    sha256: str

    def describe(self) -> dict[str, object]:
        return {"source": self.source, "rows": len(self.rows), "sha256": self.sha256}

    def find(self, examples: Sequence[VisualExample]) -> np.ndarray:
        """The row of each question's image."""
        if lost := [
            f"image {e.image} of question {e.id}" for e in examples if e.image not in self.rows
        ]:
            raise UserError(
                f"{self.source} has no features for {len(lost):,} question(s): {list_some(lost)}. "
                "Give a file that has their images: as vqa.features, or after training --features."
            )
        return np.array([self.rows[example.image] for example in examples])


def load(source: str, data_dir: Path | None) -> RegionStore:
    """The features of `source`: a bottom-up TSV file, `easy_vqa:images` or `generated:regions`."""
    content: object = source
    if source in _MADE_HERE:
        images = _MADE_HERE[source]()
    else:
        file = sources.locate(source, data_dir, like="bottom_up:trainval")
        content = file.stamp()
        images = _tsv_images(file)
    build = functools.partial(convert, images, source=source)
    with cache.data_set("regions", [_FORMAT_VERSION, content], build) as folder:
        index = DataFile(folder / "index.json").read_json()
        features = np.memmap(folder / "features", "<f4", "r", shape=tuple(index["shape"]))
    rows = {key: row for row, key in enumerate(index["images"])}
    return RegionStore(source, rows, features, index["sha256"])


def convert(images: Images, folder: Path, source: str) -> None:
    """Writes the features and their index, after whatever an interrupted conversion left."""
    first = next(images, None)
    if first is None:
        raise UserError(f"{source}: it has no images. Check the file.")
    shape = first[1]().shape
    ids = []
    row_bytes = 4 * int(np.prod(shape))
    with (
        (folder / "features").open("ab") as stream,
        progress_bar("Converting", None, "images") as show,
    ):
        done = stream.tell() // row_bytes
        stream.truncate(done * row_bytes)
        for row, (key, decode) in enumerate(itertools.chain([first], images)):
            ids.append(key)
            if row >= done:
                features = decode()
                if features.shape != shape:
                    raise UserError(
                        f"{source}: image {key} has features of shape {features.shape}, and the "
                        f"first has {shape}. Use the files with 36 regions for each image."
                    )
                stream.write(features.astype("<f4").tobytes())
            show(row + 1, "")
    with (folder / "features").open("rb") as written:
        checksum = digest([ids, hashlib.file_digest(written, "sha256").hexdigest()])
    index = {"shape": [len(ids), *shape], "images": ids, "sha256": checksum}
    write_json(folder / "index.json", index, indent=None)


def _tsv_images(file: DataFile) -> Images:
    """The images in rows of an id, a width, a height, a count of boxes, the boxes and features."""

    def decode(number: int, line: bytes) -> np.ndarray:
        try:
            _, _, _, boxes, _, features = line.rstrip(b"\r\n").split(b"\t")
            return np.frombuffer(base64.b64decode(features), "<f4").reshape(int(boxes), -1)
        except ValueError as error:
            raise UserError(
                f"{file}, line {number}: it is not a whole row of bottom-up features ({error}). "
                "Get the file again."
            ) from error

    with file.open_bytes() as lines:
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                key = line[: line.find(b"\t")].decode(errors="replace")
                yield key, functools.partial(decode, number, line)
