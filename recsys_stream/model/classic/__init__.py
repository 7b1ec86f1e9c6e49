"""The classic methods of collaborative filtering, on arrays. `recsys_stream.methods.Method` is their public face.

| Module | Methods |
|---|---|
| `baseline` | the global mean, and user and item biases |
| `neighbours`, `similarity` | item and user k-NN |
| `neighbour_table` | item k-NN in the form that lists and the stream use |
| `descent` | matrix factorisation by full-batch gradient descent |
| `sgd`, `sgd_kernels` | SVD, SVD++ and timeSVD++ |
| `factors` | the result that the baseline and every factorisation share |
| `trained` | from a method's name to its trainer. The ALS methods are in `recsys_stream.model.rating` |
"""
