# The paper's submission: the mean of three independent runs.
base: paper
runs: 3
