# The "Fast.ai Style" posts: the head and then the whole network, at 224 and then at 299 pixels.
backbone: resnet50
image_size: 299
stages:
  - {image_size: 224, unfreeze: 0, epochs: 5}
  - {image_size: 224, unfreeze: 1, epochs: 7}
  - {image_size: 299, unfreeze: 0, epochs: 5, rate_factor: 0.5}
  - {image_size: 299, unfreeze: 1, epochs: 7, rate_factor: 0.5}
businesses_per_epoch: null
photos_per_business: null
batch_size: 16
learning_rate: 1.0e-4
update_batch_norm: true
keep: last
pooling: mean
thresholds: per_label
