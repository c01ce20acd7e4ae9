from pathlib import Path

from preprocess.datasets.base import Dataset, DatasetSettings
from preprocess.datasets.demo.dataset import DemoStreets
from preprocess.datasets.semantickitti import SemanticKitti

DATASETS: dict[str, type[Dataset]] = {"demo": DemoStreets, "semantickitti": SemanticKitti}


def open_dataset(settings: DatasetSettings, cache_root: Path) -> Dataset:
    return DATASETS[settings.name](settings, cache_root)
