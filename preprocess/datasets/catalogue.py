from pathlib import Path

from preprocess.datasets.base import Dataset, DatasetSettings
from preprocess.datasets.demo.dataset import DemoStreets
from preprocess.datasets.folder import OwnFolder
from preprocess.datasets.modelnet40 import ModelNet40
from preprocess.datasets.nuscenes import NuScenes
from preprocess.datasets.s3dis import S3dis
from preprocess.datasets.scannet import ScanNet
from preprocess.datasets.scanobjectnn import ScanObjectNN
from preprocess.datasets.semantickitti import SemanticKitti
from preprocess.datasets.shapenetpart import ShapeNetPart

DATASETS: dict[str, type[Dataset]] = {
    "demo": DemoStreets,
    "folder": OwnFolder,
    "modelnet40": ModelNet40,
    "nuscenes": NuScenes,
    "s3dis": S3dis,
    "scannet": ScanNet,
    "scanobjectnn": ScanObjectNN,
    "semantickitti": SemanticKitti,
    "shapenetpart": ShapeNetPart,
}


def open_dataset(settings: DatasetSettings, cache_root: Path) -> Dataset:
    return DATASETS[settings.name](settings, cache_root)
