"""What a recipe can say. default.yaml has the defaults, and docs/recipes.md describes each key."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from yelp_ray.business.head import Pooling
from yelp_ray.business.thresholds import Method
from yelp_ray.common.defaults import MAX_STORED_SIDE, SIGLIP
from yelp_ray.common.progress import log

ImageSize = Annotated[int, Field(ge=32, le=MAX_STORED_SIDE)]
Share = Annotated[float, Field(gt=0, le=0.5)]
Precision = Annotated[float, Field(gt=0.5, lt=1)]
OTHER_LABELS = "*"

# An unset `batch_size` starts at the base size, which `learning_rate` refers to, and may grow to the GPU size.
BASE_BATCH_SIZE, GPU_BATCH_SIZE = 16, 128
MIN_STEPS_PER_EPOCH = 50

# The backbone names in the paper and the blog posts, without their hyphens, and timm's name for each.
BACKBONE_NAMES = {
    "googlenet": "googlenet",
    "vgg11": "vgg11",
    "vgg19": "vgg19",
    "resnet34": "resnet34",
    "resnet50": "resnet50",
    "resnet101": "resnet101",
    "siglip2": SIGLIP,
    "resnext50": "resnext50_32x4d",
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stage(_Strict):
    probe: bool = False
    unfreeze: float = Field(default=1.0, ge=0, le=1)
    epochs: PositiveInt = 1
    image_size: ImageSize | None = None
    rate_factor: PositiveFloat = 1.0


class Resources(_Strict):
    """Where the work runs. These keys are no part of a model's identity."""

    gpus: NonNegativeInt | None = None
    workers: PositiveInt | None = None
    score_workers: PositiveInt | None = None
    score_batch_size: PositiveInt = 256


class Training(_Strict):
    """The keys that determine the weights of one training run."""

    backbone: list[str] = Field(min_length=1)
    weights: str | None
    image_size: ImageSize
    stages: list[Stage] = Field(min_length=1)
    epochs: NonNegativeInt | None
    businesses_per_epoch: PositiveInt | None
    photos_per_business: PositiveInt | None
    batch_size: int | None = Field(ge=2)
    learning_rate: PositiveFloat
    head_rate_factor: PositiveFloat
    weight_decay: float = Field(ge=0)
    schedule: Literal["cosine", "inv"]
    update_batch_norm: bool
    keep: Literal["last", "best_loss", "proven"]
    patience: PositiveInt | None
    seed: NonNegativeInt
    dev_share: Share
    holdout_share: Share
    fold: NonNegativeInt

    @field_validator("backbone", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @field_validator("backbone")
    @classmethod
    def _timm_names(cls, names: list[str]) -> list[str]:
        def resolve(name: str) -> str:
            plain = name.lower().replace("-", "").replace("_", "")
            if plain == "vggs":
                log.warning("VGG-S has no maintained PyTorch weights, so VGG-11 takes its place.")
                return "vgg11"
            return BACKBONE_NAMES.get(plain, name)

        return [resolve(name) for name in names]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weights and len(set(self.backbone)) > 1:
            raise ValueError("one weights file cannot serve several backbones")
        if self.epochs == 0 and not any(stage.probe for stage in self.stages):
            raise ValueError("epochs=0 leaves nothing to train in a recipe without a probe stage")
        if any(stage.probe for stage in self.stages[1:]):
            raise ValueError("only the first stage can be a probe")
        if self.fold * self.holdout_share >= 1:
            raise ValueError(f"there is no fold {self.fold} with holdout_share={self.holdout_share}")
        return self

    @property
    def has_probe(self) -> bool:
        return self.stages[0].probe

    @property
    def must_prove_fine_tuning(self) -> bool:
        """Whether a fine-tuned network is kept only if it beats the frozen backbone on dev."""
        return self.keep == "proven" and (self.has_probe or self.stages[0].unfreeze == 0)

    @property
    def base_batch_size(self) -> int:
        return self.batch_size or BASE_BATCH_SIZE

    def batch_size_on(self, gpus: int, epoch_photos: int) -> int:
        """The batch size for each worker. If unset, it doubles on GPUs while an epoch still has enough steps."""
        size = self.base_batch_size
        while self.batch_size is None and gpus and size < GPU_BATCH_SIZE:
            if epoch_photos < 2 * size * gpus * MIN_STEPS_PER_EPOCH:
                break
            size *= 2
        return size

    def rate_for(self, global_batch_size: int) -> float:
        """For Adam, the learning rate scales with the square root of the batch size."""
        return self.learning_rate * math.sqrt(global_batch_size / self.base_batch_size)

    def epoch_plan(self, businesses: int) -> list[tuple[Stage, int]]:
        """Every epoch in order, as its stage and its number within that stage."""
        limit = max(1, businesses // self.businesses_per_epoch) if self.businesses_per_epoch else None
        plan = []
        for stage in self.stages:
            stage_epochs = min(stage.epochs, limit or stage.epochs)
            epochs = 1 if stage.probe else stage_epochs if self.epochs is None else self.epochs
            plan += [(stage.model_copy(update={"epochs": epochs}), number) for number in range(epochs)]
        return plan


class Scoring(_Strict):
    """How trained runs become the network that scores photos."""

    runs: PositiveInt
    ensemble: Literal["mean", "best_per_label"]
    crops: Literal[1, 5]
    precision: Literal["auto", "int8", "float"]


class Deciding(_Strict):
    """How scores become labels. Changing these keys needs no pass over the photos."""

    pooling: Pooling
    thresholds: Method
    fit_on: Literal["unseen", "training"]
    min_precision: dict[str, Precision | None] | None
    """By label, or OTHER_LABELS."""

    @field_validator("min_precision", mode="before")
    @classmethod
    def _for_all_or_each(cls, value: Any) -> Any:
        targets = value if isinstance(value, dict) or value is None else {OTHER_LABELS: value}
        return {str(label): target for label, target in targets.items()} if targets else None


class Recipe(Resources, Deciding, Scoring, Training):
    min_dev_businesses: NonNegativeInt
    """With fewer dev businesses, `epochs` is set to 0. So this key is not itself part of a model's identity."""

    def first_run_alone(self) -> Self:
        return self.model_copy(update={"backbone": self.backbone[:1], "runs": 1})

    def keys_of(self, *parts: type[BaseModel]) -> dict[str, Any]:
        """A promise is left out unless it is made, so that a model's id does not depend on a key that it never used."""
        unused = set() if self.min_precision else {"min_precision"}
        return self.model_dump(mode="json", include={key for part in parts for key in part.model_fields} - unused)

    def training_runs(self) -> list[Training]:
        """One independent training for each run of each backbone."""
        return [
            Training.model_validate(self.keys_of(Training) | {"backbone": [backbone], "seed": self.seed + run})
            for backbone in self.backbone
            for run in range(self.runs)
        ]
