"""Defaults that the command line and the Python API share."""

STORE = "yelp-ray-store"
DEMO_FOLDER = "yelp-ray-demo"
MAX_REJECTED_SHARE = 0.05
TRIALS = 8
GRACE_HOURS = 7 * 24
