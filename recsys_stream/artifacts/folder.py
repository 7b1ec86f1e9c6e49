"""Immutable folders: `.npy` arrays, JSON documents and a manifest with their checksums. No pickle.

A folder is written under a temporary name and then renamed, so it is either whole or absent.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from recsys_stream.errors import StorageError
from recsys_stream.schema.arrays import Records

MANIFEST = "manifest.json"
_PARTIAL = ".partial-"
# Smaller arrays are read whole: mapping them saves nothing, and a mapped file that is cut short kills its reader.
_MAP_FROM_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Contents:
    manifest: dict[str, Any]
    arrays: Mapping[str, Records]
    documents: Mapping[str, bytes]


def write_folder(path: Path, version: int, contents: Contents) -> None:
    partial = path.with_name(_PARTIAL + path.name)
    try:
        partial.mkdir(parents=True)
        for name, array in contents.arrays.items():
            np.save(partial / f"{name}.npy", array, allow_pickle=False)
        for name, document in contents.documents.items():
            (partial / f"{name}.json").write_bytes(document)
        checksums = {file.name: _checksum(file) for file in sorted(partial.iterdir())}
        (partial / MANIFEST).write_bytes(_versioned(version, contents.manifest | {"checksums": checksums}))
        flush(*partial.iterdir(), partial)
        partial.rename(path)
        flush(path.parent)
    except OSError as error:
        shutil.rmtree(partial, ignore_errors=True)
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from None


def write_document(path: Path, version: int, fields: dict[str, Any]) -> None:
    """Replace a small JSON file in one step."""
    partial = path.with_name(_PARTIAL + path.name)
    try:
        partial.write_bytes(_versioned(version, fields))
        flush(partial)
        partial.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def read_document(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        version = int(fields["format"])
    except OSError as error:
        raise StorageError(f"{path} is missing or unreadable: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise StorageError(f"{path} is damaged: it is not whole") from None
    if version > newest_version:
        raise StorageError(f"{path} has format {version}, and this release reads up to {newest_version}: upgrade it")
    return fields


def read_folder(path: Path, newest_version: int) -> Contents:
    manifest, arrays, documents = read_document(path / MANIFEST, newest_version), {}, {}
    for name, checksum in manifest["checksums"].items():
        file = path / name
        if not file.is_file() or _checksum(file) != checksum:
            raise StorageError(f"{path} is damaged: {name} is missing, cut short or altered")
        if file.suffix == ".npy":
            mapped = file.stat().st_size >= _MAP_FROM_BYTES
            arrays[file.stem] = np.asarray(np.load(file, mmap_mode="c" if mapped else None))
        else:
            documents[file.stem] = file.read_bytes()
    return Contents(manifest, arrays, documents)


def folders_in(root: Path) -> list[Path]:
    """The finished folders, last name first."""
    return sorted((path for path in root.glob("[!.]*") if path.is_dir()), reverse=True)


def remove_others(root: Path, kept: set[str]) -> None:
    """Delete every other folder, unfinished ones too. The caller is the only writer."""
    for path in [*folders_in(root), *root.glob(f"{_PARTIAL}*")]:
        if path.name not in kept:
            shutil.rmtree(path, ignore_errors=True)


def _versioned(version: int, fields: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"format": version, **fields}))


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
