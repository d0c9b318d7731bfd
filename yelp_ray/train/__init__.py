"""Train: from labelled businesses to a model. Start at `stage.py`."""
