"""Backbones: networks that turn a normalised image into an embedding."""

import io
from pathlib import PurePath
from typing import Any

import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import AttentionPool2d
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import googlenet

from yelp_ray.common.defaults import OPEN_CLIP_REPOSITORIES, SIGLIP, SIGLIP_256
from yelp_ray.common.errors import InputError
from yelp_ray.common.hub import hub_errors

GOOGLENET = "googlenet"
_OPEN_CLIP_FILE = "open_clip_model.safetensors"
_HUB_FILE = "model.safetensors"


def create_backbone(name: str, image_size: int) -> nn.Module:
    """The architecture alone. Its weights come from a checkpoint or a model folder."""
    return _resized(_create(name, pretrained=False), image_size)


def normalisation(backbone: nn.Module) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and standard deviation of the pixels that the backbone was pretrained on."""
    config = getattr(backbone, "pretrained_cfg", {})
    return config.get("mean", IMAGENET_DEFAULT_MEAN), config.get("std", IMAGENET_DEFAULT_STD)


def has_fixed_size(backbone: nn.Module) -> bool:
    """Transformers learn a position for each patch, and so take one image size."""
    return hasattr(backbone, "set_input_size")


@torch.no_grad()
def embedding_width(backbone: nn.Module, image_size: int) -> int:
    try:
        return backbone.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        config = getattr(backbone, "pretrained_cfg", {})
        own_size = config.get("input_size", (3, 224, 224))[-1]
        if image_size == own_size:
            raise
        raise InputError(
            f"{config.get('architecture', 'This backbone')} cannot take images of {image_size} pixels. "
            f"Use --set image_size={own_size}, and no other size in its stages."
        ) from error


def download_backbone(name: str, image_size: int) -> nn.Module:
    _check_name(name)
    what, cure = f"pretrained weights for {name}", ", or give a local file with --set weights=FILE"
    if name in (SIGLIP, SIGLIP_256):  # from the same file as its text tower, so that the two are sure to match
        with hub_errors(what, OPEN_CLIP_REPOSITORIES[name], _OPEN_CLIP_FILE, cure):
            both_towers = safetensors.torch.load_file(hf_hub_download(OPEN_CLIP_REPOSITORIES[name], _OPEN_CLIP_FILE))
        backbone = _create(name, pretrained=False)
        backbone.load_state_dict({key: both_towers[f"visual.trunk.{key}"] for key in backbone.state_dict()})
    else:
        with hub_errors(what, getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None), _HUB_FILE, cure):
            backbone = _create(name, pretrained=True)
    return _resized(backbone, image_size)


def backbone_from_file(name: str, image_size: int, file_name: str, content: bytes) -> nn.Module:
    """Load a safetensors file or a torch state dict. Its classifier is ignored; missing weights are an error."""
    _check_name(name)
    backbone = _create(name, pretrained=False)
    weights: Any
    try:
        if PurePath(file_name).suffix == ".safetensors":
            weights = safetensors.torch.load(content)
        else:
            weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        weights = timm.models.clean_state_dict(weights.get("state_dict", weights))
        missing = backbone.load_state_dict(weights, strict=False).missing_keys
    except Exception as error:
        raise InputError(f"{file_name} does not hold weights for {name} ({type(error).__name__}).") from error
    if missing:
        raise InputError(f"{file_name} lacks {len(missing)} of the weights of {name}, such as {missing[0]}.")
    return _resized(backbone, image_size)


def _check_name(name: str) -> None:
    if name != GOOGLENET and not timm.is_model(name):
        raise InputError(f"Unknown backbone {name!r}. Give googlenet, or any name in timm.list_models().")


def _create(name: str, pretrained: bool) -> nn.Module:
    backbone: Any
    if name == GOOGLENET:
        # torchvision loads its weights only into the network that has the auxiliary heads.
        weights = "DEFAULT" if pretrained else None
        backbone = googlenet(weights=weights, progress=False, transform_input=True, init_weights=False)
        backbone.aux_logits, backbone.aux1, backbone.aux2, backbone.fc = False, None, None, nn.Identity()
        return backbone
    backbone = timm.create_model(name, pretrained=pretrained)
    # What timm calls the classifier of a CLIP ResNet is its projection, which gives the better embedding.
    if not isinstance(getattr(backbone, "head", None), AttentionPool2d):
        backbone.reset_classifier(0)
    if name == SIGLIP_256:
        backbone.attn_pool.register_forward_hook(_append_mean_patch)
    return backbone


def _append_mean_patch(_: nn.Module, inputs: tuple[Tensor], pooled: Tensor) -> Tensor:
    """Attention pooling keeps what a caption would mention. The mean patch also keeps the setting around it."""
    return torch.cat([functional.normalize(pooled), functional.normalize(inputs[0].mean(dim=1))], dim=1)


def _resized(backbone: Any, image_size: int) -> nn.Module:
    if has_fixed_size(backbone):
        backbone.set_input_size(img_size=(image_size, image_size))
    return backbone
