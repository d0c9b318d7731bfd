"""What a model's answers are worth, judged on businesses that the judging head never saw. No Ray and no torch.

`truth` is as in `business`. `groups` numbers the businesses, with one number for the branches of a chain.
"""
