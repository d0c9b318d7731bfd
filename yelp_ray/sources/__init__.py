"""Users' files: those that become records, and the submission that goes back."""
