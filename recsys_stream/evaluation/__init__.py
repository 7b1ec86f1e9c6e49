"""How good the lists and the predicted ratings are on a file of events, beside simple baselines."""
