# Liu and Li, "Concept Learning on Yelp Restaurant Classification".
# The original ImageNet weights, as in the paper's time. Newer ResNet-50 weights adapt more slowly at this rate.
backbone: resnet50.tv_in1k
image_size: 224
crops: 5
stages:
  - {unfreeze: 1, epochs: 12}
businesses_per_epoch: null
photos_per_business: null
batch_size: 16
learning_rate: 1.0e-4
head_rate_factor: 10
weight_decay: 0
schedule: inv
update_batch_norm: true
keep: best_loss
patience: 2
dev_share: 0.1
pooling: mean
thresholds: per_label
fit_on: training
