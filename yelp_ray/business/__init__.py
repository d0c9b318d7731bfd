"""From photo scores to decisions about businesses. No Ray and no torch.

`truth` is always a matrix of businesses by labels, holding 1, 0, or NaN where a label is unknown.
"""
