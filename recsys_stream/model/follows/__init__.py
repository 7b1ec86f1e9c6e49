"""The follow table: a sequential item-to-item model, of which items users choose soon after an item or just before it.

    strength(i, j) = Σ c · v_i v_j / √steps  ÷  √((Σ v_i² + 3)(Σ v_j² + 3))

The sum is over the users who have j within ten steps of i in their history, and c is 1 if j came later, else ½. v is a
row's weight, faded by its age. This is a shrunk cosine similarity in which near and later choices count most.

`table` holds the model and its trainer, and `kernels` the trainer's inner loop.
"""
