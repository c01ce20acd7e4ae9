"""One optimiser step that never waits for the device. Its numbers are read a step later."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from feast.config.schema import Config
from feast.data.batch import Clouds
from feast.models.base import Prediction
from feast.runtime.ranks import Ranks
from feast.runtime.runtime import Runtime
from feast.training.compiling import Pass
from feast.training.losses import batch_objective


@dataclass(frozen=True)
class Outcome:
    frame_ids: list[str]
    names: list[str]
    values: Tensor  # on its way to the host: each term's mean, then the gradient's norm
    arrived: torch.cuda.Event | None

    def read(self) -> dict[str, float]:
        if self.arrived:
            self.arrived.synchronize()
        return dict(zip([*self.names, "gradient_norm"], self.values.tolist(), strict=True))


def accumulate_gradients(
    model: Pass, batches: Iterable[Clouds], frames: int, config: Config, runtime: Runtime, done: float
) -> tuple[list[str], dict[str, Tensor]]:
    """Add the gradient of the mean loss of a step's `frames`. Returns their IDs and the mean terms."""
    means: dict[str, Tensor] = {}
    taken = []
    for batch in batches:
        taken += batch.frame_ids
        share = len(batch.frame_ids) / frames
        with runtime.autocast():
            prediction = Prediction.of(model(batch.to(runtime.device)))
        terms = batch_objective(prediction, batch, config, done)
        (terms["loss"] * share).backward()
        means = {name: means.get(name, 0) + value.detach() * share for name, value in terms.items()}
    return taken, means


def share_gradients(model: nn.Module, means: dict[str, Tensor], ranks: Ranks) -> dict[str, Tensor]:
    """Sum the ranks' gradients, once a step. Returns the terms to log: the loss alone, summed likewise.

    DistributedDataParallel would need a backward pass from every rank, and a wait to find unused layers.
    """
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
    loss = means["loss"] if means else parameters[0].new_zeros(())
    ranks.add_up([loss, *(parameter.grad for parameter in parameters if parameter.grad is not None)])
    return {"loss": loss}


def apply_gradients(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    clip_norm: float,
    taken: list[str],
    means: dict[str, Tensor],
) -> Outcome:
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm, foreach=True)
    values = torch.stack([*means.values(), norm])
    # The fused optimiser skips the update, on the device, when this is set; GradScaler works the same way.
    optimiser.found_inf = (~values.isfinite().all()).float()  # type: ignore[attr-defined]
    optimiser.step()
    optimiser.zero_grad()
    on_host = values.to("cpu", non_blocking=True)
    return Outcome(
        taken, list(means), on_host, torch.cuda.current_stream().record_event() if values.is_cuda else None
    )
