"""Tune: search recipe keys. Start at `stage.py`."""
