"""Parquet and TFRecord files to convert, and a conversion that stops half way."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ofpipe
from support import ROOT

TFRECORD_PATH = ROOT / "tests/convert/data/train-00000-of-00001"  # written by TensorFlow
TFRECORD = TFRECORD_PATH.read_bytes()


def write_parquet(path, columns, **class_names):
    """Writes a file as Hugging Face does. Each keyword gives a column's class names."""
    features = {key: {"names": names, "_type": "ClassLabel"} for key, names in class_names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=5)
    return path


class Interrupted(Exception):
    pass


def interrupt(source, dest, after=18, **options):
    """Starts a conversion into four parts, and stops it once `after` images are done."""

    def progress(done, _):
        if done >= after:
            raise Interrupted

    with pytest.raises(Interrupted):
        ofpipe.convert(source, dest, parts=4, progress=progress, **options)
