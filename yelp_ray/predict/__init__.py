"""Predict: from photo scores to labels for each business. Start at `stage.py`."""
