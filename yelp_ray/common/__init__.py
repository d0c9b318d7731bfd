"""Errors, defaults, hashing and progress, which every package uses."""
