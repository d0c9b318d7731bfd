"""Compare: which of two models is better, on the same businesses. Start at `stage.py`."""
