"""The signals, which are the blend's input features."""
