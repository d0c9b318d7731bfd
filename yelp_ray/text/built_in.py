"""The sentences that come with the product."""

# For each of Yelp's labels: a sentence for it, one against it, and its rate among Kaggle's 2,000 training businesses.
YELP_SENTENCES = {
    "good_for_lunch": (
        "a casual lunch spot with sandwiches and quick meals",
        "an evening restaurant with dim lights",
        0.34,
    ),
    "good_for_dinner": ("a restaurant serving an evening dinner", "a daytime cafe or snack counter", 0.50),
    "takes_reservations": (
        "an elegant sit-down restaurant that takes reservations",
        "a walk-in fast food counter",
        0.51,
    ),
    "outdoor_seating": ("a restaurant with an outdoor patio", "a restaurant with only indoor seating", 0.50),
    "restaurant_is_expensive": ("an expensive fine dining restaurant", "a cheap casual eatery", 0.27),
    "has_alcohol": (
        "a restaurant and bar serving wine, beer and cocktails",
        "a takeout shop serving soda and coffee",
        0.62,
    ),
    "has_table_service": (
        "a restaurant where waiters serve plated dishes",
        "a self-service counter with takeout boxes",
        0.68,
    ),
    "ambience_is_classy": ("a classy, upscale and elegant restaurant", "a plain, casual diner", 0.29),
    "good_for_kids": (
        "a family-friendly casual restaurant that is good for kids",
        "a formal restaurant or bar for adults",
        0.62,
    ),
}
YELP_PREFIX, PHOTO_OF = "a photo from ", "a photo of "

# What a restaurant's photos usually show. A label without sentences against it competes with these.
BACKGROUND = [
    PHOTO_OF + subject
    for subject in (
        "food",
        "a plate of food",
        "a main course",
        "an appetizer",
        "fast food",
        "something sweet to eat",
        "a bowl of food",
        "a drink",
        "a menu or a sign",
        "a room in a restaurant",
        "a building",
        "people",
    )
]
