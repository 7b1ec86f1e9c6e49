"""The batch layer: whatever acts on the whole system's state at once, and not on one event.

- `on_demand` has one function for each job that a command asks for, and `schedule` retrains by itself.
- `retrain` trains a model, `gate` decides whether it may go live, and `live_models` publishes it.
- `imports` loads files. `recovery` saves snapshots, restores them and undoes mistakes.
- `row_times` dates the rows of a file that has no times, for an import and for its replay.
- `identity` and `log_setup` check that Redis, the model store and the log belong to one system.

Jobs run one at a time, under the retrain lock in Redis, while the workers go on serving.
"""
