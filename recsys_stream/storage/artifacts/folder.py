"""The file format of models and snapshots: an immutable folder of `.npy` arrays and JSON documents.

A manifest holds the format's version, the SHA-256 of every other file, and a checksum of its own. Everything is checked
when it is read. Nothing is pickled, so a model store that has been tampered with cannot run code.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from types import SimpleNamespace
from typing import IO, Any, Literal

import msgspec
import numpy as np

from recsys_stream.errors import DamagedError, StorageError
from recsys_stream.schema.arrays import Records
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import MANIFEST, Writer
from recsys_stream.storage.artifacts.open_backend import backend_at

# Smaller arrays are read whole: mapping them saves nothing, and a mapped file that is cut short kills its reader.
_MAP_FROM_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Contents:
    """What a folder holds: the caller's fields of the manifest, and arrays and JSON documents by file stem."""

    manifest: dict[str, Any]
    arrays: Mapping[str, Records]
    documents: Mapping[str, bytes]


def write_folder(root: Location, name: str, version: int, contents: Contents) -> None:
    """Write a new folder in this version of its format. It appears whole or not at all."""
    files: dict[str, Writer] = {}
    for stem, array in contents.arrays.items():
        files[f"{stem}.npy"] = partial(np.save, arr=array, allow_pickle=False)
    for stem, document in contents.documents.items():
        files[f"{stem}.json"] = methodcaller("write", document)
    checksums = {file: _checksum(files[file]) for file in sorted(files)}
    manifest = _versioned(version, contents.manifest | {"checksums": checksums})
    files[MANIFEST] = methodcaller("write", manifest)
    backend_at(root).write_folder(name, files)


def write_document(root: Location, name: str, version: int, fields: dict[str, Any]) -> None:
    """Replace a small JSON file in one step."""
    backend_at(root).write_file(name, _versioned(version, fields))


def read_document(root: Location, name: str, newest_version: int) -> dict[str, Any]:
    """The fields of a JSON file that `write_document` wrote. Format 1 has no checksum of its own."""
    path = root / name
    try:
        with backend_at(root).open(name) as stream:
            fields = msgspec.json.decode(stream.read(), type=dict[str, Any])
        version = int(fields["format"])
    except OSError as error:
        raise DamagedError(f"{path} is missing or unreadable: {error.strerror or 'no such file'}") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedError(f"{path} is damaged: it is not whole") from None
    checksum = fields.pop("checksum", None)
    if checksum is not None and checksum != _checksum_of_fields(fields):
        raise DamagedError(f"{path} is damaged: it has been altered")
    if version > newest_version:
        raise StorageError(f"{path} has format {version}, and this release reads up to {newest_version}: upgrade it")
    if checksum is None and version != 1:
        raise DamagedError(f"{path} is damaged: its checksum is gone")
    return fields


def read_folder(root: Location, name: str, newest_version: int) -> Contents:
    """All that a folder holds, after checking each file against the manifest."""
    manifest = read_document(root, f"{name}/{MANIFEST}", newest_version)
    arrays = {}
    documents = {}
    for file, checksum in manifest["checksums"].items():
        stem, _, kind = file.rpartition(".")
        with _verified(root, name, file, checksum) as stream:
            size = stream.tell()
            stream.seek(0)
            if kind == "npy":
                arrays[stem] = _mapped(stream) if size >= _MAP_FROM_BYTES else np.load(stream)
            else:
                documents[stem] = stream.read()
    return Contents(manifest, arrays, documents)


def read_folder_document(root: Location, name: str, stem: str, newest_version: int) -> bytes:
    """One of a folder's JSON documents, after checking it against the manifest. The other files may be damaged."""
    manifest = read_document(root, f"{name}/{MANIFEST}", newest_version)
    file = f"{stem}.json"
    with _verified(root, name, file, manifest["checksums"][file]) as stream:
        stream.seek(0)
        return stream.read()


def verify_folder(root: Location, name: str, newest_version: int) -> None:
    """Raise `DamagedError` unless each file matches the manifest. Nothing is kept in memory."""
    manifest = read_document(root, f"{name}/{MANIFEST}", newest_version)
    for file, checksum in manifest["checksums"].items():
        with _verified(root, name, file, checksum):
            pass


@contextmanager
def _verified(root: Location, name: str, file: str, checksum: str) -> Iterator[IO[bytes]]:
    """One file of a folder, open and read to its end."""
    try:
        with backend_at(root).open(f"{name}/{file}") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != checksum:  # type: ignore[call-overload]
                raise DamagedError(f"{root / name} is damaged: {file} is cut short or altered")
            yield stream
    except OSError:
        raise DamagedError(f"{root / name} is damaged: {file} is missing or unreadable") from None


def _mapped(stream: IO[bytes]) -> Records:
    """An `.npy` file mapped into memory, copy-on-write. `np.load` would map only a file that has a name."""
    np.lib.format.read_magic(stream)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise StorageError("an array in the model store holds Python objects, which are never loaded")
    order: Literal["F", "C"] = "F" if by_column else "C"
    return np.asarray(np.memmap(stream, dtype=dtype, mode="c", offset=stream.tell(), shape=shape, order=order))


def _versioned(version: int, fields: dict[str, Any]) -> bytes:
    """The fields as JSON, with the format's version and a checksum."""
    # The checksum is of the fields as a reader will decode them.
    document = msgspec.json.decode(msgspec.json.encode({"format": version, **fields}))
    document["checksum"] = _checksum_of_fields(document)
    return msgspec.json.format(msgspec.json.encode(document))


def _checksum_of_fields(fields: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(fields)).hexdigest()


def _checksum(write: Writer) -> str:
    """The SHA-256 of what a writer writes, without keeping the bytes."""
    digest = hashlib.sha256()
    write(SimpleNamespace(write=digest.update))
    return digest.hexdigest()
