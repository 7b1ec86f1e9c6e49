"""What the system knows between events: histories, the item index, the catalogue and item statistics.

Nothing here does I/O. Start at `step.py`, which applies events to histories.
"""
