"""Defaults and limits that several packages share. The command line reads them, so this imports nothing."""

STORE = "yelp-ray-store"
DEMO_FOLDER = "yelp-ray-demo"
MAX_REJECTED_SHARE = 0.05
MAX_STORED_SIDE = 640
TRIALS = 8
GRACE_HOURS = 7 * 24
