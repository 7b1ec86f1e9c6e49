"""Live item statistics: popularity, rating totals and co-occurrence, kept current between retrains.

Start at `live.py`, which holds them. `changes.py` finds what a batch of events changed, `updates.py` applies that,
and `trends.py` gives the layout of the arrays that the ranker reads.
"""
