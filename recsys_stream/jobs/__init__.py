"""The batch layer: snapshots, retraining, publishing, imports and restores."""
