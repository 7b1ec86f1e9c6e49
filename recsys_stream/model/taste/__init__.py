"""The taste head: implicit-feedback ALS, which learns which items a user tends to choose.

Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", 2008. A user's score for an item is
x_u·q_i, and training minimises

    Σ (1 + α|w|)(p - x_u·q_i)² + λ(‖X‖² + ‖Q‖²)

over all pairs of a user and an item. w is the weight of the user's events on the item, and 0 without any. The
preference p is 1 if w > 0, else 0. So a negative weight, such as a dislike's, says "not wanted" with more confidence
than no event does.

`als` is the trainer, `head` is what the model keeps of it, and `shortlist` picks the items of a large catalogue that
are worth scoring.
"""
