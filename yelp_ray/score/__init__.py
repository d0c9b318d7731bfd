"""Score: run a network over the photos that it has not seen. Start at `stage.py`."""
