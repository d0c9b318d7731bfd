"""One module for each kind of source. `recognise.py` chooses among them."""
