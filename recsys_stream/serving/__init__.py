"""Reads and writes of a running system, whichever interface asks: HTTP, the command line or a job.

`reader.py` answers the reads that need the model, and `publisher.py` puts events into the log.
"""
