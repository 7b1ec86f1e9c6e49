"""The classic methods of collaborative filtering, on arrays. `recsys_stream.methods.Method` gives them ids."""
