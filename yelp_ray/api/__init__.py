"""The Python API: one function for each command. `yelp_ray` exports them."""
