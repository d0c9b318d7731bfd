"""Connecting to Ray, and deciding where work runs."""
