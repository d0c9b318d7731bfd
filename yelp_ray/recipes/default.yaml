# CLIP's ResNet-50: first a linear probe, then its upper layers, which are kept only if dev proves them better.
# Every other recipe builds on this one, so these are also the defaults of all keys.

# Training
backbone: resnet50_clip.openai
weights: null
image_size: 224
stages:
  - {probe: true}
  - {unfreeze: 0.2, epochs: 6}
epochs: null
businesses_per_epoch: 200
min_dev_businesses: 100
photos_per_business: 32
batch_size: null
learning_rate: 2.0e-5
head_rate_factor: 10
weight_decay: 0.01
schedule: cosine
update_batch_norm: false
keep: proven
patience: null
seed: 0
dev_share: 0.15
holdout_share: 0.1
fold: 0

# Scoring
runs: 1
ensemble: mean
crops: 1
precision: auto

# Deciding
pooling: embedding
thresholds: bagged
fit_on: unseen
min_precision: null
