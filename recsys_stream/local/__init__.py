"""The whole system on one machine, with no Docker and no root: real servers as child processes."""
