"""Sentences about photos: descriptions of labels, and their embeddings."""
