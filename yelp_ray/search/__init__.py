"""Finding photos by a sentence or a label, from their stored scores."""
