"""The stream processor: one batch handler, driven by Faust or by the embedded loop."""
