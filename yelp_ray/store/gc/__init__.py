"""Reclaiming space. Start at `collect.py`."""
