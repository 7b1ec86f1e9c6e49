"""Going through a snapshot's histories a page at a time, so that no job needs all their entries in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from recsys_stream.errors import StorageError
from recsys_stream.schema.arrays import Longs, Records
from recsys_stream.schema.interactions import running_total
from recsys_stream.state.history import ENTRY, NEVER_ERASED, Histories
from recsys_stream.state.linking import accounts_of
from recsys_stream.state.links import Links
from recsys_stream.state.outcomes.settled import Settled
from recsys_stream.state.profiles import Profile

PAGE_ENTRIES = 500_000
"""About this many entries make a page. The work on one takes some 100 MB. A judgement."""
_PAGE_USERS = 20_000
"""A page has at most about this many users, however short their histories are. A judgement."""


class Page(NamedTuple):
    """Some users and their histories."""

    ids: Sequence[str]
    histories: Histories


def page_of(ids: Sequence[str], packed: Sequence[bytes]) -> Page:
    """Return the users who have these packed histories, without those whose history is empty."""
    return Page(list(compress(ids, packed)), Histories.unpack(list(filter(None, packed))))


def pages_in_order(ids: Sequence[str], histories: Histories) -> Iterator[Page]:
    """Yield all users in their order."""
    for first, end in pairwise(page_cuts(np.diff(histories.starts)).tolist()):
        yield Page(ids[first:end], histories.between(first, end))


def pages_of_groups(ids: Sequence[str], histories: Histories) -> Iterator[Page]:
    """Yield all users, each account in one page with its visitors."""
    if not histories.links:
        yield from pages_in_order(ids, histories)
        return
    accounts = accounts_of(ids, histories.links)
    by_account = np.argsort(accounts, kind="stable")
    ordered = accounts[by_account]
    cuts = page_cuts(np.diff(histories.starts)[by_account])
    group_starts = np.unique(np.searchsorted(ordered, ordered[cuts[:-1]]))
    for first, end in pairwise([*group_starts.tolist(), len(ids)]):
        users = np.sort(by_account[first:end])
        yield Page([ids[user] for user in users.tolist()], histories.of(users))


def joined_pages(pages: Iterable[Page], spill: Path | None) -> tuple[list[str], Histories]:
    """Return the ids and histories of all pages. With a `spill` folder, many entries are mapped from a file there."""
    ids: list[str] = []
    lengths = [np.zeros(0, np.int64)]
    profiles = dict[int, Profile]()
    links = dict[int, Links]()
    settled = dict[int, Settled]()

    def packed_entries() -> Iterator[bytes]:
        for page_ids, histories in pages:
            profiles.update((len(ids) + user, profile) for user, profile in histories.profiles.items())
            links.update((len(ids) + user, own) for user, own in histories.links.items())
            settled.update((len(ids) + user, own) for user, own in histories.settled.items())
            ids.extend(page_ids)
            lengths.append(np.diff(histories.starts))
            yield histories.entries.tobytes()

    entries = gathered(packed_entries(), ENTRY, spill)
    starts = running_total(np.concatenate(lengths))
    return ids, Histories(starts, entries, np.full(len(ids), NEVER_ERASED), profiles, links, settled)


def page_cuts(lengths: Longs) -> Longs:
    """Return where each page of users with so many entries starts, and then where the last one ends."""
    sizes = running_total(np.maximum(lengths, PAGE_ENTRIES // _PAGE_USERS))
    return np.unique([*np.searchsorted(sizes, np.arange(0, sizes[-1], PAGE_ENTRIES)), len(lengths)])


def gathered(parts: Iterator[bytes], dtype: DTypeLike, spill: Path | None) -> Records:
    """Return the parts as one array. With a `spill` folder, one that is longer than a page is mapped from a file."""
    whole = bytearray()
    for part in parts:
        whole += part
        if spill and len(whole) > PAGE_ENTRIES * np.dtype(dtype).itemsize:
            return _on_disk(chain([bytes(whole)], parts), dtype, spill)
    return np.frombuffer(whole, dtype)


@contextmanager
def spilling_to(folder: Path) -> Iterator[None]:
    """Make the folder for the block's temporary files. Raises `StorageError` if they cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageError(f"cannot write the histories to {folder}: {error.strerror}") from None


def _on_disk(parts: Iterable[bytes], dtype: DTypeLike, folder: Path) -> Records:
    """An array mapped from a file. That has no name, so it is gone once nothing maps it, however the process ends."""
    with spilling_to(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(parts)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+"))
