"""Four stages, each a local pooling and a few Mamba layers."""

import math
from collections.abc import Sequence
from itertools import islice, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.models.pcm.affine import LocalPooling
from feast.models.pcm.batch import PointBatch, PointLevel
from feast.models.pcm.clouds import to_rows
from feast.models.pcm.prompts import PromptLayout, prompt_layout
from feast.models.pcm.settings import PcmSettings, PcmWidths
from feast.nn import BidirectionalMamba, recomputable

_PROMPTS = 6


class MambaLayer(nn.Module):
    def __init__(self, width: int, state: int, order: str, drop_path: float, layers: int) -> None:
        super().__init__()
        self.order, self.drop_path = order, drop_path
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.mixer = BidirectionalMamba(width, state)
        with torch.no_grad():
            self.mixer.out_proj.weight /= math.sqrt(layers)

    def dropped(self, rows: Tensor, sizes: Sequence[int]) -> Tensor:
        if not (self.training and self.drop_path):
            return rows
        return rows * to_rows(functional.dropout(rows.new_ones(len(sizes), 1), self.drop_path), sizes)

    def forward(self, rows: Tensor, prompts: Tensor, layout: PromptLayout, level: PointLevel) -> Tensor:
        """Scan each cloud with `prompts` [P, C] at both its ends; P may be 0."""
        extended, order = layout.extended(prompts, rows), layout.scan_order(level.orders[self.order])
        return self.mixer(self.norm(extended), order).index_select(0, layout.points)


class Stage(nn.Module):
    """Two streams pass through: the last layer's output, and the residual sum of all layers' inputs."""

    def __init__(
        self,
        in_width: int,
        width: int,
        layers: Sequence[MambaLayer],
        settings: PcmSettings,
        prompt_width: int,
    ) -> None:
        super().__init__()
        self.pool = recomputable(LocalPooling(in_width, width))
        self.widen = nn.Linear(in_width, width, bias=False) if in_width != width else nn.Identity()
        self.position = nn.Linear(3, width, bias=False) if settings.coordinate_embedding else None
        self.prompt = nn.Linear(prompt_width, width, bias=False) if settings.prompts else None
        self.layers = nn.ModuleList(map(recomputable, layers))

    def mix(
        self,
        rows: Tensor,
        residual: Tensor | None,
        prompts: nn.ParameterDict,
        level: PointLevel,
    ) -> tuple[Tensor, Tensor | None]:
        if residual is not None:
            residual = self.widen(residual.index_select(0, level.sampled))
        position = self.position(level.xyz) if self.position else None
        layout = prompt_layout(level.sizes, _PROMPTS if self.prompt else 0, rows.device)
        for layer in self.layers:
            assert isinstance(layer, MambaLayer)
            if position is not None:
                rows = rows + position
            rows = rows.to(level.xyz.dtype)  # the residual keeps full precision under autocast
            residual = rows if residual is None else residual + layer.dropped(rows, level.sizes)
            ends = self.prompt(prompts[layer.order]) if self.prompt else rows.new_empty(0, rows.shape[1])
            rows = layer(residual, ends, layout, level)
        return rows, residual


class Encoder(nn.Module):
    def __init__(self, settings: PcmSettings, widths: PcmWidths) -> None:
        super().__init__()
        orders = settings.stage_orders()
        total = sum(map(len, orders))
        chances = (settings.drop_path * max(layer - 1, 0) / (total - 1) for layer in range(total))
        self.stages, self.prompts = nn.ModuleList(), nn.ParameterDict()
        for (in_width, width), names in zip(pairwise(widths.encoder), orders, strict=True):
            layers = [
                MambaLayer(width, widths.state, name, chance, total)
                for name, chance in zip(names, islice(chances, len(names)), strict=True)
            ]
            self.stages.append(Stage(in_width, width, layers, settings, widths.prompt))
            if settings.prompts:
                self.prompts.update(
                    {name: nn.Parameter(torch.randn(_PROMPTS, widths.prompt)) for name in names}
                )
        self.stages[0].widen = nn.Identity()  # no residual reaches the first stage

    def forward(self, rows: Tensor, batch: PointBatch) -> list[Tensor]:
        """The embedded `rows`, then each stage's output."""
        outputs, residual, xyz, sizes = [rows], None, batch.xyz, batch.sizes
        for stage, level in zip(self.stages, batch.levels, strict=True):
            assert isinstance(stage, Stage)
            rows = stage.pool(rows, xyz, sizes, level)
            rows, residual = stage.mix(rows, residual, self.prompts, level)
            outputs.append(rows)
            xyz, sizes = level.xyz, level.sizes
        return outputs
