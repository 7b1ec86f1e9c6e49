"""Run the whole system on one machine, with no Docker and no root: real servers as child processes.

`stack` starts and supervises everything, for `up` and `demo`. `redis` and `kafka` each run one server, on the common
ground of `server` and `process`. `programs` and `jars` fetch whatever is not installed.
"""
