"""Point Cloud Mamba: an embedding, four stages of local pooling and Mamba layers, and the task's head."""

from torch import nn

from feast.models.base import Prediction
from feast.models.pcm.batch import PointBatch
from feast.models.pcm.dela import Dela
from feast.models.pcm.encoder import Encoder
from feast.models.pcm.heads import ClassificationHead, SegmentationHead
from feast.models.pcm.settings import PcmSettings
from feast.nn import dense
from preprocess.capture import Task


class PointCloudMamba(nn.Module):
    def __init__(
        self, settings: PcmSettings, *, task: Task, in_features: int, classes: int, categories: int
    ) -> None:
        """`categories` counts the kinds of object in part segmentation; the other tasks ignore it."""
        super().__init__()
        widths = settings.widths(task)
        self.dela = Dela(in_features, widths.dela, settings.cell_edge(task)) if settings.dela else None
        self.embed = dense(widths.dela if settings.dela else in_features, widths.encoder[0])
        self.encoder = Encoder(settings, widths)
        self.head = (
            ClassificationHead(widths, classes, settings.dropout)
            if task == "classification"
            else SegmentationHead(widths, classes, categories if task == "parts" else 0, settings.dropout)
        )

    def forward(self, batch: PointBatch) -> Prediction:
        rows, extras = batch.features, {}
        if self.dela:
            rows = self.dela(batch)
            if self.training:
                extras["auxiliary"] = self.dela.regression_loss(rows, batch)
        levels = self.encoder(self.embed(rows), batch)
        return Prediction(self.head(levels, batch), extras)
