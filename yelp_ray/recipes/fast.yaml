# A small frozen network under the default's business head.
backbone: mobilenetv3_large_100.ra_in1k
image_size: 128
stages:
  - {probe: true}
# Stages that you add are always trained.
min_dev_businesses: 0
# This backbone never passes the int8 check, so the check would only cost time.
precision: float
