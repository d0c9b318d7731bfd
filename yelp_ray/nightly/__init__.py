"""The nightly job: ingest, score and predict, with a record for monitoring. Start at `stage.py`."""
