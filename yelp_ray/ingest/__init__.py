"""Ingest: check, normalise and hash each photo of a source, once. Start at `stage.py`."""
