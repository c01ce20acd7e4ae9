"""Point Cloud Mamba: an embedding, four stages of local pooling and Mamba layers, and the task's head."""

from torch import nn

from feast.config.pcm import PcmSettings
from feast.data.point_batch import PointBatch
from feast.models.layers import Execution, dense
from feast.models.pcm.dela import Dela
from feast.models.pcm.encoder import Encoder
from feast.models.pcm.heads import ClassificationHead, SegmentationHead
from feast.models.prediction import Prediction
from preprocess.datasets.base import Task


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
            ClassificationHead(widths, classes)
            if task == "classification"
            else SegmentationHead(widths, classes, categories if task == "parts" else 0)
        )

    def forward(self, batch: PointBatch, execution: Execution) -> Prediction:
        rows, auxiliary = batch.features, None
        if self.dela:
            rows = self.dela(batch, execution)
            if self.training:
                auxiliary = self.dela.regression_loss(rows, batch)
        levels = self.encoder(self.embed(rows), batch, execution)
        return Prediction(self.head(levels, batch, execution), auxiliary=auxiliary)
