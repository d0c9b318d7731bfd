"""The HTML pages: the report, and the explanation of one business. No Ray."""
