# A small frozen backbone with the default recipe's business head.
backbone: mobilenetv3_large_100.ra_in1k
image_size: 128
stages:
  - {probe: true}
# Stages that you add are trained however small the dev set is.
min_dev_businesses: 0
# This backbone never passes the int8 check, so the check would only cost time.
precision: float
