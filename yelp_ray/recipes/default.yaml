# CLIP's ResNet-50: first its head, then its upper layers, which are kept only if dev proves them better.
backbone: resnet50_clip.openai
image_size: 224
stages:
  - {probe: true}
  - {unfreeze: 0.2, epochs: 6}
businesses_per_epoch: 200
photos_per_business: 32
min_dev_businesses: 100
batch_size: null
learning_rate: 2.0e-5
head_rate_factor: 10
weight_decay: 0.01
schedule: cosine
update_batch_norm: false
keep: proven
pooling: embedding
thresholds: bagged
fit_on: unseen
