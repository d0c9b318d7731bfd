"""Embedding sentences into the space of a backbone's photos. Each is embedded once, and kept in the store."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from yelp_ray.common.defaults import CLIP_RESNET, OPEN_CLIP_REPOSITORIES, SIGLIP_256
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import short_id
from yelp_ray.common.hub import hub_errors
from yelp_ray.store.location import Location

SIGLIP_TOKENS = 64


def require_text_tower(backbones: Sequence[str], has_own_weights: bool, needed_by: str) -> str:
    """The one backbone."""
    if len(set(backbones)) > 1 or backbones[0] not in OPEN_CLIP_REPOSITORIES or has_own_weights:
        raise InputError(
            f"{needed_by} needs one backbone that has a text tower, with the hub's weights, and {', '.join(backbones)} "
            f"is not that. Use --recipe default or accurate, or --set backbone={CLIP_RESNET}."
        )
    return backbones[0]


def embed_sentences(root: Location, backbone: str, sentences: Sequence[str]) -> np.ndarray:
    """A unit-length row for each."""
    files = {sentence: root / "sentences" / f"{short_id(backbone, sentence)}.json" for sentence in sentences}
    found = {}
    for sentence, file in files.items():
        with suppress(FileNotFoundError, ValueError):  # a damaged one is simply made again
            found[sentence] = file.read_json()
    if new := [sentence for sentence in files if sentence not in found]:
        found |= zip(new, _run_tower(backbone, new).tolist(), strict=True)
        with suppress(OSError):  # a store that is only readable can still be searched
            for sentence in new:
                files[sentence].write_json(found[sentence])
    return np.array([found[sentence] for sentence in sentences])


def _run_tower(backbone: str, sentences: list[str]) -> np.ndarray:
    import open_clip  # slow to import, and needed only for a new sentence
    import torch
    from huggingface_hub import hf_hub_download

    repository = OPEN_CLIP_REPOSITORIES[backbone]
    with hub_errors(f"the text tower of {backbone}", repository, "open_clip_model.safetensors"):
        model = open_clip.create_model(f"hf-hub:{repository}").eval()
        tokenizer_file = hf_hub_download(repository, "tokenizer.json") if backbone != CLIP_RESNET else None
    if tokenizer_file:  # open_clip would need all of `transformers` to read this one file
        from tokenizers import Tokenizer

        encoded = (
            Tokenizer.from_file(tokenizer_file)
            .compile()
            .encode_batch(list(map(open_clip.tokenizer.canonicalize_text, sentences)))
        )
        tokens = torch.tensor([[*one.ids, *[0] * SIGLIP_TOKENS][:SIGLIP_TOKENS] for one in encoded])
    else:
        tokens = open_clip.tokenize(sentences)
    with torch.no_grad():
        embeddings = torch.cat([model.encode_text(batch, normalize=True) for batch in tokens.split(32)]).numpy()
    # The second half of that backbone's embedding is its mean patch, which sentences say nothing about.
    return np.hstack([embeddings, np.zeros_like(embeddings)]) if backbone == SIGLIP_256 else embeddings
