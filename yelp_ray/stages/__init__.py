"""The stages of the workflow, and their wiring to Ray."""
