"""The training loop. Every recipe runs it: on each Ray Train worker, or directly in a one-device trial."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from yelp_ray.business.dev_metrics import dev_metrics
from yelp_ray.common.errors import DivergenceError
from yelp_ray.recipes.schema import Stage
from yelp_ray.train.checkpoint import Checkpoint
from yelp_ray.train.job import TrainingJob
from yelp_ray.train.loader import Batch, Loader, Pass, draw_epoch
from yelp_ray.vision import schedules
from yelp_ray.vision.devices import open_device
from yelp_ray.vision.network import PhotoClassifier, to_safetensors
from yelp_ray.vision.step import Learner, predict

PROGRESS_INTERVAL_S = 0.5


class Loop:
    def __init__(self, job: TrainingJob, rank: int, on_photos: Callable[[int], None]) -> None:
        self.job, self.recipe, self.rank = job, job.training, rank
        self.loader = Loader(job.photos_folder, job.placement, rank)
        self.on_photos = on_photos
        self.waited_s = 0.0
        self.diverged = False
        self.device = open_device(job.placement.device, job.placement.threads)

        torch.manual_seed(self.recipe.seed)
        self.classifier = PhotoClassifier.pretrained(
            self.recipe.backbone[0],
            self.recipe.image_size,
            job.truth.shape[1],
            job.pretrained.read_bytes(),
            unit_features=self.recipe.has_probe,
        )
        self.state = Checkpoint.read(job.files.checkpoint)
        if job.placement.workers > 1:
            distributed.barrier()  # all ranks must read the checkpoint before rank 0 can finish and remove it
        if self.state.weights:
            self.classifier.load_state_dict(self.state.weights)
        self.classifier.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(self) -> Iterator[dict[str, Any]]:
        """Resume training from the checkpoint. Yields each new epoch's metrics once they are saved."""
        self._finish_if_done()
        if self.job.probe and not self.state.history:
            self.classifier.start_from_probe(self.job.probe.probe.weights, self.job.probe.probe.bias)
            yield self._end_epoch(self.job.probe.figures, learner=None)

        passes = {epoch: self._passes_of(epoch) for epoch in range(len(self.state.history), len(self.job.epochs))}
        learner = None
        with closing(self.loader.stream(list(chain(*passes.values())))) as batches:
            while not self._is_done():
                epoch = len(self.state.history)
                (stage, stage_epoch), (training, dev) = self.job.epochs[epoch], passes[epoch]
                torch.manual_seed(hash((self.recipe.seed, epoch, self.rank)) % 2**32)
                if learner is None or stage_epoch == 0:
                    learner = self._start_stage(stage, resumed=stage_epoch > 0)

                started, self.waited_s = time.perf_counter(), 0.0
                loss = self._train_epoch(learner, self._metered(batches, training), training.steps, epoch)
                seconds = time.perf_counter() - started
                throughput = {
                    "photos_per_s": self.job.epoch_photos / seconds,
                    "data_wait_share": self.waited_s / seconds,
                }
                probabilities = self._gather(predict(self.classifier, (x for x, _ in self._metered(batches, dev))))
                if not (math.isfinite(loss) and np.isfinite(probabilities).all()):
                    if not self.state.history or self.recipe.keep == "last":
                        raise DivergenceError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate.")
                    self.diverged = True  # an earlier epoch is still good
                    return self._finish_if_done()

                figures = {
                    "epoch": epoch + 1,
                    "frozen": stage.unfreeze == 0,
                    "image_size": training.image_size,
                    "loss": loss,
                    **dev_metrics(probabilities, self.job.dev["business"].to_numpy(), self.job.truth).as_record(),
                    **throughput,
                }
                yield self._end_epoch(figures, learner if stage_epoch + 1 < stage.epochs else None)

    def _passes_of(self, epoch: int) -> tuple[Pass, Pass]:
        job, size = self.job, self.job.epochs[epoch][0].image_size or self.recipe.image_size
        photos = draw_epoch(job.train, self.recipe.photos_per_business, self.recipe.seed, epoch)
        return self.loader.training_pass(photos, size, job.batch_size), self.loader.plain_pass(
            job.dev, size, job.dev_batch_size
        )

    def _start_stage(self, stage: Stage, resumed: bool) -> Learner:
        learner = Learner(
            self.classifier,
            unfreeze=stage.unfreeze,
            head_rate_factor=self.recipe.head_rate_factor,
            weight_decay=self.recipe.weight_decay,
            update_batch_norm=self.recipe.update_batch_norm,
        )
        if resumed:
            learner.restore_optimizer(self.state.optimizer)
        return learner

    def _train_epoch(self, learner: Learner, batches: Iterator[Batch], steps: int, epoch: int) -> float:
        stage, stage_epoch = self.job.epochs[epoch]
        rate = stage.rate_factor * self.recipe.rate_for(self.job.batch_size * self.job.placement.workers)
        total = torch.zeros((), device=self.device)
        learner.start_epoch()
        for step, (images, business) in enumerate(batches, start=stage_epoch * steps):
            if self.recipe.schedule == "inv":
                factor = schedules.inv(step)
            else:
                factor = schedules.cosine((step + 0.5) / (stage.epochs * steps))
            total += learner.step(images, self.job.truth[business], rate * factor)
        self._broadcast_from_rank_0(*self.classifier.buffers())  # batch-norm statistics, as they will be saved
        return float(self._gather(np.array([total.item() / steps])).mean())

    def _metered(self, batches: Iterator[Batch], one_pass: Pass) -> Iterator[Batch]:
        """Yield the batches of one pass, adding up the time spent waiting for them and reporting progress."""
        wait_started = reported = time.perf_counter()
        unreported = 0
        for batch in islice(batches, one_pass.steps):
            self.waited_s += time.perf_counter() - wait_started
            yield batch
            unreported += len(batch[0])
            if (wait_started := time.perf_counter()) - reported > PROGRESS_INTERVAL_S:
                self.on_photos(unreported)
                unreported, reported = 0, wait_started
        self.on_photos(unreported)

    def _gather(self, rows: np.ndarray) -> np.ndarray:
        """Every rank's rows, in rank order, on every rank. All ranks then take the same decisions."""
        if self.job.placement.workers == 1:
            return rows
        parts: list[Any] = [None] * self.job.placement.workers
        distributed.all_gather_object(parts, rows)
        return np.concatenate(parts)

    def _broadcast_from_rank_0(self, *tensors: Tensor) -> None:
        if self.job.placement.workers > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, src=0)

    def _is_worth_keeping(self, figures: dict[str, Any]) -> bool:
        if not self.state.history or self.recipe.keep == "last":
            return True
        if self.recipe.keep == "best_loss":
            return figures["dev_loss"] < self.state.kept["dev_loss"]
        if self.recipe.must_prove_fine_tuning and self.state.kept["frozen"] and not figures["frozen"]:
            return True  # the business head later compares the best fine-tuned epoch with the frozen one
        return figures["dev_business_loss"] < self.state.kept["dev_business_loss"]

    def _is_done(self) -> bool:
        epochs_since_kept = len(self.state.history) - 1 - self.state.kept_epoch
        out_of_patience = self.recipe.patience is not None and epochs_since_kept >= self.recipe.patience
        return self.diverged or out_of_patience or len(self.state.history) == len(self.job.epochs)

    def _end_epoch(self, figures: dict[str, Any], learner: Learner | None) -> dict[str, Any]:
        state = self.state
        state.weights = self.classifier.state_dict()
        if self._is_worth_keeping(figures):
            state.kept_epoch = len(state.history)
            state.kept_weights = {name: x.to("cpu", copy=True) for name, x in state.weights.items()}
        state.history.append(figures)
        state.optimizer = learner.optimizer_tensors() if learner else {}
        if self.rank == 0:
            state.write(self.job.files.checkpoint)
        self._finish_if_done()  # before reporting, since a search may stop a trial at any report, even its last
        return figures

    def _finish_if_done(self) -> None:
        if self.rank > 0 or not self._is_done():
            return
        files, state = self.job.files, self.state
        files.weights.write_bytes(to_safetensors(state.kept_weights))
        files.record.write_json(
            {
                "backbone": self.recipe.backbone[0],
                "unit_features": self.classifier.unit_features,
                "workers": self.job.placement.workers,
                "batch_size": self.job.batch_size,
                "kept_epoch": state.kept_epoch + 1,
                "fine_tuned": not all(epoch["frozen"] for epoch in state.history[: state.kept_epoch + 1]),
                "diverged": self.diverged,
                "history": state.history,
            }
        )
        files.checkpoint.remove()
