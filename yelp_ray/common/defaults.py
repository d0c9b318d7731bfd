"""Defaults and limits that several packages share. The command line reads them, so this imports nothing."""

STORE = "yelp-ray-store"
DEMO_FOLDER = "yelp-ray-demo"
MAX_REJECTED_SHARE = 0.05
MAX_STORED_SIDE = 640
TRIALS = 8
GRACE_HOURS = 7 * 24

YELP_LABELS = (
    "good_for_lunch",
    "good_for_dinner",
    "takes_reservations",
    "outdoor_seating",
    "restaurant_is_expensive",
    "has_alcohol",
    "has_table_service",
    "ambience_is_classy",
    "good_for_kids",
)

CLIP_RESNET = "resnet50_clip.openai"
SIGLIP, SIGLIP_256 = "vit_base_patch16_siglip_224.v2_webli", "vit_base_patch16_siglip_256.v2_webli"
# The backbones that are half of an image-and-text model, with the hub's repository of the whole.
OPEN_CLIP_REPOSITORIES = {
    CLIP_RESNET: "timm/resnet50_clip.openai",
    SIGLIP: "timm/ViT-B-16-SigLIP2",
    SIGLIP_256: "timm/ViT-B-16-SigLIP2-256",
}

MATCHES = 20
REVIEW_ROWS = 30
# A described label with fewer answers is unvalidated.
MIN_ANSWERS_TO_VALIDATE = 30
