"""Reaching Ray, and deciding where work runs."""
