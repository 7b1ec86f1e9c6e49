"""The signals: the input features from which the blend scores a user's candidates.

Each signal is declared once, as a `Signal` below the kernel that computes it, and `registry.py` lists them all.
`item_bias.py` is a short example. `user_features.py` and `cooccurrence.py` prepare what several signals read.
"""
