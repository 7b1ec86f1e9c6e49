"""Training a model from all users' histories.

`train` is one run. It learns the blend from `examples` with `blend_fit`, and `cold_start` then adds the maps for new
items and users. `snapshot` does all that for stored histories, on an `engine`: one machine, or `spark`. `holdout`
measures the result. Each head's own trainer lies with it, in `recsys_stream.model`.
"""
