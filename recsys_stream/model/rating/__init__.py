"""The rating head: matrix factorisation of explicit ratings, which predicts how a user would rate an item.

    r̂ = μ + α_u + β_i + p_u·q_i + a_u(t) + b_i(t)

μ is the mean rating, α and β are the user's and the item's bias, p and q their factors, and a and b their biases at the
time t. See Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems", 2009. By default it is
trained by variational Bayes, which needs no λ: Lim and Teh, "Variational Bayesian Approach to Movie Rating
Prediction", 2007.

| Module | What it has |
|---|---|
| `head`, `fold_in` | what the model keeps, and a user's vector from their ratings |
| `live_biases` | how ratings that are newer than the model move μ and β, and the whole prediction |
| `fit` | the entry to training, which chooses between `plain` and `tuned` |
| `plain` | ALS with a fixed λ |
| `tuned`, `variational`, `priors` | the self-tuning trainer: its early stopping, its sweeps, and its prior means |
| `user_time_bias`, `item_time_bias` | a_u(t) and b_i(t) |
| `solver` | the ridge solve behind training and fold-in |
"""

from recsys_stream.model.rating.fit import fit_rating_head
from recsys_stream.model.rating.head import RatingHead

__all__ = ["RatingHead", "fit_rating_head"]
