"""The command line."""

from yelp_ray.cli.commands import main, main_for

__all__ = ["main", "main_for"]
