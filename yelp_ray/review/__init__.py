"""Review: the answers most likely to be wrong, and the businesses most worth labelling. Start at `stage.py`."""
