# The default's method on SigLIP 2, a vision transformer with a text tower.
backbone: vit_base_patch16_siglip_256.v2_webli
image_size: 256
learning_rate: 1.0e-5
