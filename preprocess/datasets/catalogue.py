from preprocess.datasets.base import OBJECT_FOLDER, Dataset
from preprocess.datasets.demo.dataset import DemoStreets
from preprocess.datasets.folder.dataset import OwnFolder
from preprocess.datasets.nuscenes.dataset import NuScenes
from preprocess.datasets.objects.folder import ObjectFolder
from preprocess.datasets.objects.modelnet40 import ModelNet40
from preprocess.datasets.objects.scanobjectnn import ScanObjectNN
from preprocess.datasets.objects.shapenetpart import ShapeNetPart
from preprocess.datasets.s3dis.dataset import S3dis
from preprocess.datasets.scannet.dataset import ScanNet
from preprocess.datasets.semantickitti.dataset import SemanticKitti
from preprocess.extensions import is_reference, subclass_named

DATASETS: dict[str, type[Dataset]] = {
    "demo": DemoStreets,
    "folder": OwnFolder,
    "modelnet40": ModelNet40,
    "nuscenes": NuScenes,
    OBJECT_FOLDER: ObjectFolder,
    "s3dis": S3dis,
    "scannet": ScanNet,
    "scanobjectnn": ScanObjectNN,
    "semantickitti": SemanticKitti,
    "shapenetpart": ShapeNetPart,
}


def dataset_named(name: str) -> type[Dataset]:
    if is_reference(name):
        return subclass_named(name, Dataset)
    if name not in DATASETS:
        raise ValueError(f"name is {name!r}; choose from {', '.join(DATASETS)}, or give module:attribute")
    return DATASETS[name]
