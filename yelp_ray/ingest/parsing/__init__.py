"""Reading users' tables, labels and archives."""
