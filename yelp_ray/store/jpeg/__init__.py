"""The bytes of stored JPEGs: where they lie in a file, and what is taken out of them."""
