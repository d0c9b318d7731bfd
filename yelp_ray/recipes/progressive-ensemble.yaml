# The posts' ensemble: each label comes from the backbone that did best on it.
base: progressive
backbone: [resnet34, resnet50, resnext50]
ensemble: best_per_label
