"""The HTML pages. Start at `stage.py`."""
