"""Folders behave alike on disk and in a bucket."""

import errno
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest

from recsys_stream.errors import RecsysError, StorageError
from recsys_stream.storage.artifacts.backend import MANIFEST
from recsys_stream.storage.artifacts.folder import Contents, read_document, read_folder, write_document, write_folder
from recsys_stream.storage.artifacts.open_backend import backend_at
from tests.bucket import BUCKET

SMALL = Contents({"note": "🍵"}, {"a.b": np.arange(5), "none": np.zeros((0, 3), np.float32)}, {"ids": b'["x"]'})


@pytest.fixture(params=["on disk", "in a bucket"])
def root(request, tmp_path):
    return tmp_path / "store" if request.param == "on disk" else request.getfixturevalue("in_bucket")


@pytest.fixture
def stored(root, request):
    """Every name under the root, found with none of the product's code."""
    if isinstance(root, Path):
        return lambda: sorted(str(path.relative_to(root)) for path in root.rglob("*"))
    client = request.getfixturevalue("bucket")[1]
    prefix = root.url.removeprefix(f"s3://{BUCKET}/") + "/"
    return lambda: [
        found["Key"].removeprefix(prefix)
        for found in client.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", ())
    ]


def overwrite(root, name, content):
    (root / name).write_bytes(content) if isinstance(root, Path) else backend_at(root).write_file(name, content)


def test_a_folder_comes_back_as_written_with_large_arrays_mapped(root, tmp_path):
    records = np.zeros(1_500_000, [("time", "i8"), ("item", "i4")])
    records["time"] = np.arange(len(records))
    large = {"records": records, "columns": np.asfortranarray(np.arange(2.0**20).reshape(-1, 64))}
    write_folder(root, "one", 1, Contents(SMALL.manifest, SMALL.arrays | large, SMALL.documents))
    found = read_folder(root, "one", 1)
    assert (found.manifest["note"], found.documents) == ("🍵", SMALL.documents)
    for name, array in (SMALL.arrays | large).items():
        np.testing.assert_array_equal(found.arrays[name], array, strict=True)
        assert isinstance(found.arrays[name].base, np.memmap) == (name in large)
    found.arrays["columns"][0] = -1
    assert read_folder(root, "one", 1).arrays["columns"].min() == 0
    assert list(tmp_path.glob("local/*")) == []


@pytest.mark.parametrize("file", ["a.b.npy", "ids.json", MANIFEST])
@pytest.mark.parametrize("content", [None, b"", b'{"for'])
def test_damage_is_noticed_and_names_the_file(root, file, content):
    write_folder(root, "one", 1, SMALL)
    backend_at(root).remove_file(f"one/{file}") if content is None else overwrite(root, f"one/{file}", content)
    with pytest.raises(StorageError, match=r"damaged|missing") as error:
        read_folder(root, "one", 1)
    assert file in str(error.value)


def test_a_newer_format_is_refused(root):
    write_folder(root, "one", 2, SMALL)
    with pytest.raises(StorageError, match="has format 2, and this release reads up to 1"):
        read_folder(root, "one", 1)


def test_a_folder_is_absent_until_whole_and_a_failed_write_leaves_nothing(root, stored):
    backend = backend_at(root)
    seen = []

    def fill_the_disk(stream):
        stream.write(b"half")
        seen.append(backend.folders())
        raise OSError(errno.ENOSPC, "No space left on device")

    whole = methodcaller("write", b"{}")
    with pytest.raises(RecsysError, match=r"cannot write .*one: .*No space"):
        backend.write_folder("one", {"a.json": whole, "b.json": fill_the_disk, MANIFEST: whole})
    assert (seen, stored()) == ([[]], [])


def test_what_a_killed_writer_left_is_not_listed_and_goes_with_the_old_folders(root, stored):
    def die(_):
        raise SystemExit

    backend = backend_at(root)
    for name in ("1", "2"):
        write_folder(root, name, 1, SMALL)
    write_document(root, "live.json", 1, {})
    with pytest.raises(SystemExit):
        backend.write_folder("3", {"a.json": die, MANIFEST: die})
    assert backend.folders() == ["2", "1"]
    backend.keep_only({"2"})
    assert {name.partition("/")[0] for name in stored()} == {"2", "live.json"}


def test_a_folder_is_never_overwritten(root):
    write_folder(root, "one", 1, SMALL)
    with pytest.raises(StorageError, match="cannot write"):
        write_folder(root, "one", 1, Contents({}, {}, {"ids": b"[]"}))
    assert read_folder(root, "one", 1).documents == SMALL.documents


def test_a_document_is_replaced(root):
    for value in ("a long first value", "next"):
        write_document(root, "live.json", 1, {"value": value})
        assert read_document(root, "live.json", 1)["value"] == value
