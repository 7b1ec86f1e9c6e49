"""Saving the system's state, and getting it back after a loss of Redis or a mistake.

The archive, in the model store, holds snapshots of all histories, a copy of each import, and the embedded log's past
records. Any state within the undo window can be computed from those and the log.

- `save` adds a snapshot to the archive. `retention` then deletes what is too old, and `purge` removes erased users.
- `forgotten` forgets idle users before a snapshot, and keeps them out of every later restore and replay.
- `restore` makes Redis hold the newest snapshot. Every part calls its `prepare` as it starts.
- `replay` computes a later state from an earlier snapshot, reading the applied records through `past_log`.
  It is refused if the log has a gap, or if it needs one of the `lost_imports`.
- `undo` takes back an import or a period, by a replay without it.
"""
