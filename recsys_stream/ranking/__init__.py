"""From a history to a list: fold-in, candidates, signals, the blend and explanations."""
