"""Decoding, networks, the training step and inference engines. No Ray, Delta Lake or pydantic."""
