"""From users' histories to lists, scores and explanations, with one model and the live statistics.

A request passes through `queries` (ids, filters, pages) to the `ranker`, which folds the users in (`fold_in`) and has
one of the `scorers` score the items. The default scorer picks `candidates`, computes their `signals`, and blends those.
Nothing here does I/O.
"""
