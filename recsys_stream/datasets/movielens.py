"""Download the MovieLens data sets from GroupLens (Harper and Konstan, 2015). Each comes with its terms of use."""

import tempfile
import zipfile
from pathlib import Path

import httpx

from recsys_stream.errors import InputError, ServiceError
from recsys_stream.schema.progress import Progress, silent

GROUPLENS = "https://files.grouplens.org/datasets/movielens"

MOVIELENS = {
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m/ratings.dat",
    "ml-10m": "ml-10M100K/ratings.dat",
    "ml-25m": "ml-25m/ratings.csv",
    "ml-32m": "ml-32m/ratings.csv",
}
"""Each data set's name, and its ratings file within the archive."""


def download_movielens(name: str, folder: Path, progress: Progress = silent, base_url: str = GROUPLENS) -> Path:
    """Download and unpack a data set under `folder`, unless it is there already. Returns the path of its ratings."""
    if name not in MOVIELENS:
        raise InputError(f"{name!r} is not a MovieLens data set: choose from {', '.join(MOVIELENS)}")
    ratings = folder / MOVIELENS[name]
    url = f"{base_url}/{name}.zip"
    if ratings.exists():
        return ratings
    if ratings.parent.exists():
        raise InputError(f"{ratings.parent} exists but has no {ratings.name}: remove it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    # The data set appears by one rename, so an interrupted download leaves nothing that looks complete.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = Path(scratch) / "archive.zip"
        _fetch(url, archive, progress)
        unpacked = _unpack(archive, MOVIELENS[name], url)
        unpacked.rename(ratings.parent)
    return ratings


def _fetch(url: str, target: Path, progress: Progress) -> None:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response, target.open("wb") as file:
            if response.is_error:
                raise ServiceError(f"{url} answered {response.status_code} {response.reason_phrase}: try again later")
            size = int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes(1 << 18):
                file.write(chunk)
                progress("Downloading", response.num_bytes_downloaded, max(size, response.num_bytes_downloaded))
    except httpx.HTTPError as error:
        raise ServiceError(
            f"could not download {url} ({error}): check the network, or use a file of your own"
        ) from None


def _unpack(archive: Path, ratings: str, url: str) -> Path:
    """The folder that holds `ratings`, unpacked beside the archive."""
    try:
        with zipfile.ZipFile(archive) as files:
            files.getinfo(ratings)
            files.extractall(archive.parent)
    except (zipfile.BadZipFile, KeyError):
        raise ServiceError(f"{url} is not a zip archive with {ratings} in it: try again later") from None
    return (archive.parent / ratings).parent
