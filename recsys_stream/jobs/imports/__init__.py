"""Importing a file straight into the users' histories, which is far quicker than sending its rows through the log.

`steps` makes an import safe to kill and possible to undo. `bulk_load` merges its events into Redis.
"""
