"""The training loop. Every recipe runs it: on each Ray Train worker, or directly in a one-device trial."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, distributed

from yelp_ray.business.dev_figures import DevFigures, is_proven_better, judge
from yelp_ray.errors import DivergenceError
from yelp_ray.recipes.schema import Stage
from yelp_ray.stages.checkpoint import Checkpoint
from yelp_ray.stages.feed import Batch, Feed, draw_epoch
from yelp_ray.stages.member import MemberJob
from yelp_ray.vision import schedules
from yelp_ray.vision.devices import open_device, to_device
from yelp_ray.vision.network import PhotoClassifier, to_safetensors
from yelp_ray.vision.probe import fit_probe
from yelp_ray.vision.training import Learner, embed, masked_loss

PROGRESS_INTERVAL_S = 0.5


class Loop:
    def __init__(self, job: MemberJob, rank: int, on_photos: Callable[[int], None]) -> None:
        self.job, self.recipe, self.rank = job, job.training, rank
        self.feed = Feed(job.photos_folder, job.placement, rank)
        self.on_photos = on_photos
        self.waited_s = 0.0
        self.diverged = False
        self.device = open_device(job.placement.device, job.placement.threads)

        torch.manual_seed(self.recipe.seed)
        self.classifier = PhotoClassifier(self.recipe.backbone[0], self.recipe.image_size, job.truth.shape[1])
        self.state = Checkpoint.read(job.files.checkpoint)
        if job.placement.workers > 1:
            distributed.barrier()  # the first rank removes the checkpoint when it finishes, maybe at once
        if self.state.weights:
            self.classifier.load_state_dict(self.state.weights)
        else:
            self.classifier.backbone.load_state_dict(safetensors.torch.load(job.pretrained.read_bytes()))
        self.classifier.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(self) -> Iterator[dict[str, Any]]:
        """Train on from the checkpoint. Yields each new epoch's figures, once they are saved."""
        plan, learner = self.job.epochs, None
        self._finish_if_done()
        while not self._is_done():
            epoch = len(self.state.history)
            stage, stage_epoch = plan[epoch]
            size = stage.image_size or self.recipe.image_size
            photos = draw_epoch(self.job.train, self.recipe.photos_per_business, self.recipe.seed, epoch)
            torch.manual_seed(hash((self.recipe.seed, epoch, self.rank)) % 2**32)
            started, self.waited_s = time.perf_counter(), 0.0

            if stage.probe:
                embeddings = self._embed(photos, size)
            else:
                if learner is None or stage_epoch == 0:
                    learner = self._start_stage(stage, resumed=stage_epoch > 0)
                loss = self._train_epoch(learner, photos, size, stage, epoch)
            seconds = time.perf_counter() - started
            pace = {"photos_per_s": len(photos) / seconds, "data_wait_share": self.waited_s / seconds}

            dev_embeddings = self._embed(self.job.dev, size)
            if stage.probe:
                loss = self._fit_probe(embeddings, photos, dev_embeddings)
            if not math.isfinite(loss):
                if not self.state.history or self.recipe.keep == "last":
                    raise DivergenceError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate.")
                self.diverged = True  # an earlier epoch is still good
                return self._finish_if_done()
            with torch.no_grad():
                probabilities = self.classifier.head(dev_embeddings).sigmoid().cpu().numpy()
            dev = judge(probabilities, self.job.dev["business"].to_numpy(), self.job.truth)

            figures = {
                "epoch": epoch + 1,
                "frozen": stage.probe or stage.unfreeze == 0,
                "image_size": size,
                "loss": loss,
                "dev_loss": dev.loss,
                "dev_photos": len(probabilities),
                "photo_f1": dev.photo_f1,
                "business_f1": dev.business_f1,
                "label_f1": dev.label_f1,
                **pace,
            }
            self._save(figures, dev, learner if stage_epoch + 1 < stage.epochs else None)
            self._finish_if_done()  # first, since a search may stop a trial at any report, even its last
            yield figures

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

    def _train_epoch(self, learner: Learner, photos: pd.DataFrame, size: int, stage: Stage, epoch: int) -> float:
        stage_epoch = self.job.epochs[epoch][1]
        steps = self.feed.steps(len(photos), self.recipe.batch_size)
        # Each worker keeps the recipe's batch, so more workers mean a larger one. For Adam, its root is the rule.
        rate = self.recipe.learning_rate * stage.rate_factor * math.sqrt(self.job.placement.workers)
        total = torch.zeros((), device=self.device)
        learner.start_epoch()
        batches = self._metered(self.feed.for_training(photos, size, self.recipe.batch_size))
        for step, (images, business) in enumerate(batches, start=stage_epoch * steps):
            if self.recipe.schedule == "inv":
                factor = schedules.inv(step)
            else:
                factor = schedules.cosine((step + 0.5) / (stage.epochs * steps))
            total += learner.step(images, self.job.truth[business], rate * factor)
        self._share_first_rank(*self.classifier.buffers())  # batch-norm statistics, as they will be saved
        return self._gather(total[None] / steps).mean().item()

    def _fit_probe(self, embeddings: Tensor, photos: pd.DataFrame, dev_embeddings: Tensor) -> float:
        head = self.classifier.head
        truth, dev_truth = (to_device(self.job.truth[rows["business"]], self.device) for rows in (photos, self.job.dev))
        fit_probe(head, embeddings, truth, dev_embeddings, dev_truth)
        self._share_first_rank(head.weight.data, head.bias.data)
        return masked_loss(head(embeddings), truth).item()

    def _embed(self, photos: pd.DataFrame, size: int) -> Tensor:
        batches = self._metered(self.feed.once_each(photos, size, self.recipe.batch_size))
        return self._gather(embed(self.classifier, (images for images, _ in batches)))

    def _metered(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Add up the time spent waiting for batches, and report progress."""
        asked = reported = time.perf_counter()
        unreported = 0
        for batch in batches:
            self.waited_s += time.perf_counter() - asked
            yield batch
            unreported += len(batch[0])
            if (asked := time.perf_counter()) - reported > PROGRESS_INTERVAL_S:
                self.on_photos(unreported)
                unreported, reported = 0, asked
        self.on_photos(unreported)

    def _gather(self, rows: Tensor) -> Tensor:
        """Every rank's rows, in rank order, on every rank. All ranks then take the same decisions."""
        if self.job.placement.workers == 1:
            return rows
        parts: list[Any] = [None] * self.job.placement.workers
        distributed.all_gather_object(parts, rows.cpu().numpy())
        return to_device(np.concatenate(parts), self.device)

    def _share_first_rank(self, *tensors: Tensor) -> None:
        if self.job.placement.workers > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, src=0)

    def _is_worth_keeping(self, figures: dict[str, Any], dev: DevFigures) -> bool:
        if not self.state.history or self.recipe.keep == "last":
            return True
        kept_losses = np.array(self.state.kept_business_losses)
        if self.recipe.keep == "best_loss":
            return dev.loss < self.state.kept["dev_loss"]
        if self.state.kept["frozen"] and not figures["frozen"]:
            # A fine-tuned network leaves only dev to calibrate on, so a gain by luck would be a loss.
            return is_proven_better(dev.business_losses, kept_losses)
        return dev.business_losses.mean() < kept_losses.mean()

    def _is_done(self) -> bool:
        epochs_since_kept = len(self.state.history) - 1 - self.state.kept_epoch
        out_of_patience = self.recipe.patience is not None and epochs_since_kept >= self.recipe.patience
        return self.diverged or out_of_patience or len(self.state.history) == len(self.job.epochs)

    def _save(self, figures: dict[str, Any], dev: DevFigures, learner: Learner | None) -> None:
        state = self.state
        state.weights = self.classifier.state_dict()
        if self._is_worth_keeping(figures, dev):
            state.kept_epoch, state.kept_business_losses = len(state.history), dev.business_losses.tolist()
            state.kept_weights = {name: x.to("cpu", copy=True) for name, x in state.weights.items()}
        state.history.append(figures)
        state.optimizer = learner.optimizer_tensors() if learner else {}
        if self.rank == 0:
            state.write(self.job.files.checkpoint)

    def _finish_if_done(self) -> None:
        if self.rank > 0 or not self._is_done():
            return
        files, state = self.job.files, self.state
        files.weights.write_bytes(to_safetensors(state.kept_weights))
        files.record.write_json(
            {
                "backbone": self.recipe.backbone[0],
                "workers": self.job.placement.workers,
                "kept_epoch": state.kept_epoch + 1,
                "fine_tuned": not all(epoch["frozen"] for epoch in state.history[: state.kept_epoch + 1]),
                "diverged": self.diverged,
                "history": state.history,
            }
        )
        files.checkpoint.remove()
