"""Records from tensorflow-datasets, without TensorFlow."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from debias_jax.errors import UserError
from debias_jax.tables.cells import NumberedClass


def read_records(source: str) -> Iterator[dict[str, Any]]:
    """The records of `tfds:NAME:SPLIT` as plain values, with class labels by name.

    The data set is prepared in `TFDS_DATA_DIR` if it is not there yet.
    """
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    name, _, split = source.removeprefix("tfds:").partition(":")
    if not name or not split:
        raise UserError(f"{source}: write a TFDS source as tfds:NAME:SPLIT.")
    # TFDS has no public switch for its look-ups in a cloud bucket, which stall without a network.
    gcs_utils._is_gcs_disabled = True
    try:
        options = {"download_config": tfds.download.DownloadConfig(try_download_gcs=False)}
        with contextlib.redirect_stdout(sys.stderr):
            records = tfds.data_source(
                name, split=split, try_gcs=False, download_and_prepare_kwargs=options
            )
    except Exception as error:  # TFDS and its builders share no error type.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{source}: TFDS could not load it ({cause}). Check the name and the split, or "
            "prepare it in TFDS_DATA_DIR with --file_format=array_record."
        ) from error
    features = records.dataset_info.features.items()
    classes = {key: f.names for key, f in features if isinstance(f, tfds.features.ClassLabel)}
    for index in range(len(records)):
        record = _plain(records[index])
        yield record | {key: NumberedClass.of(record[key], classes[key]) for key in classes}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
