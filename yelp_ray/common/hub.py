"""Reaching the model hub."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from yelp_ray.common.errors import InputError

HUB_TIMEOUT_S = 30


@contextmanager
def hub_errors(what: str, repository: str | None, file: str, cure: str = "") -> Iterator[None]:
    """Fail at once and with one message if the hub is needed and out of reach. Its client would retry for minutes."""
    import huggingface_hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if repository and not huggingface_hub.try_to_load_from_cache(repository, file):
            huggingface_hub.get_session().head(huggingface_hub.hf_hub_url(repository, file), timeout=HUB_TIMEOUT_S)
        yield
    except Exception as error:  # the hub's clients raise many kinds of error
        cause = (str(error).strip().splitlines() or [""])[0]
        raise InputError(
            f"Could not get {what} from the model hub ({type(error).__name__}: {cause}). Check the connection{cure}."
        ) from error
