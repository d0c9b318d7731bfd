"""Tables and models, on a folder or a bucket."""
