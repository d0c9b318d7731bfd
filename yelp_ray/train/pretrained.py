"""Pretrained weights, and the frozen networks that are made of them."""

from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import content_hash, short_id
from yelp_ray.recipes.schema import Recipe, Training
from yelp_ray.store.damage import check_safetensors
from yelp_ray.store.location import Location
from yelp_ray.store.models import NETWORK_WEIGHTS, Model, StoredNetwork
from yelp_ray.store.store import PRETRAINED, Store
from yelp_ray.train.data import TrainingData, read_weights_file


def fetch_pretrained(store: Store, run: Training) -> Location:
    """The driver gets the weights once and leaves them in the store, where all workers find them."""
    name, size = run.backbone[0], run.image_size
    content = read_weights_file(run.weights) if run.weights else b""
    sizes = sorted({size, *(stage.image_size or size for stage in run.stages)})
    file = store.work_folder(PRETRAINED) / f"{short_id(name, size, sizes, content_hash(content))}.safetensors"
    if file.exists():
        check_safetensors(file)
        return file

    from yelp_ray.vision import backbones
    from yelp_ray.vision.network import to_safetensors

    if run.weights:
        backbone = backbones.backbone_from_file(name, size, run.weights, content)
    else:
        backbone = backbones.download_backbone(name, size)
    if len(sizes) > 1 and backbones.has_fixed_size(backbone):
        raise InputError(f"{name} takes one image size, but the recipe uses {sizes}. Choose another of either.")
    for one_size in sizes:
        backbones.embedding_width(backbone, one_size)  # refuses a size that the backbone cannot take
    file.write_bytes(to_safetensors(backbone.state_dict()))
    return file


def frozen_network(store: Store, data: TrainingData, recipe: Recipe, try_int8: bool) -> StoredNetwork:
    """The recipe's pretrained backbones. They depend on no label, so all models that use them share their scores."""
    origin = frozen_origin(recipe)
    models = store.models()
    unfinished = StoredNetwork(store.work_folder(short_id(origin)))
    for network in (*(model.network for model in models), unfinished):
        if network.exists() and network.card.get("frozen") == origin:
            network.check_files()
            if network is unfinished:
                store.mark_in_use(network.folder)
            return network

    pretrained = {run.backbone[0]: fetch_pretrained(store, run) for run in recipe.training_runs()}
    for model in models:
        if _has_same_backbone(model, origin, pretrained):
            return model.network.with_card(frozen=origin)

    from yelp_ray.train.export import export_frozen  # it needs torch, which a run that only fits heads never loads

    return unfinished.finish(export_frozen(unfinished.folder, pretrained, data, recipe, try_int8) | {"frozen": origin})


def frozen_origin(recipe: Recipe) -> dict[str, Any]:
    """The keys that identify a frozen network, so that it can be found without loading it."""
    return {
        "backbone": list(dict.fromkeys(recipe.backbone)),
        "weights": recipe.weights and content_hash(read_weights_file(recipe.weights)),
        "image_size": recipe.image_size,
        "crops": recipe.crops,
        "precision": recipe.precision,
    }


def _has_same_backbone(model: Model, origin: dict[str, Any], pretrained: dict[str, Location]) -> bool:
    """Whether a network with a head (as every format 1 network has) contains exactly this pretrained backbone."""
    members, keys = model.network.card["members"], model.card["recipe"]
    if (
        len(members) > 1
        or members[0]["fine_tuned"]
        or any(keys[key] != origin[key] for key in set(origin) - {"weights"})
    ):
        return False
    stored = safetensors.load((model.folder / NETWORK_WEIGHTS).read_bytes())
    wanted = safetensors.load(pretrained[members[0]["backbone"]].read_bytes())
    return all(np.array_equal(stored[f"members.0.backbone.{name}"], tensor) for name, tensor in wanted.items())
