"""Defaults and limits that several packages share. The command line reads them, so this imports nothing."""

STORE = "yelp-ray-store"
DEMO_FOLDER = "yelp-ray-demo"
MAX_REJECTED_SHARE = 0.05
MAX_STORED_SIDE = 640
TRIALS = 8
GRACE_HOURS = 7 * 24

YELP_LABELS = (
    "good_for_lunch",
    "good_for_dinner",
    "takes_reservations",
    "outdoor_seating",
    "restaurant_is_expensive",
    "has_alcohol",
    "has_table_service",
    "ambience_is_classy",
    "good_for_kids",
)
