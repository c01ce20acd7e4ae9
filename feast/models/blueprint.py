from feast.config.model import AnyModel
from preprocess.datasets.base import Task
from preprocess.settings import Settings


class Blueprint(Settings):
    """All that decides a network's shape. It is stored with the weights."""

    model: AnyModel
    task: Task
    image_architecture: str | None
    levels: int
    neighbours: int
    features: tuple[str, ...]
    classes: tuple[str, ...]
    categories: int
