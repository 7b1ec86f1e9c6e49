"""Offline evaluation: how good the lists and the predicted ratings are on a file of events, beside simple baselines.

`plan.evaluate` runs it all, for `recsys-stream evaluate`. Three words are used throughout:

- A replay trains a model on the earlier events, and then feeds it the later ones in time order, as a worker would.
- A target is a later event that shows a liking. Its item should have been in the user's list just before it.
- A contender is anything that is scored: the model, a baseline, or a classic method chosen by name.
"""
