"""Settings of the training recipe."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from preprocess.settings import Settings


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


Fraction = Annotated[float, Field(ge=0, le=1)]
Bounds = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ascending)]


class AugmentSettings(Settings):
    enabled: bool = True
    """Off: train on the frames as they are."""
    rotate: Fraction = 0.5
    """Chance of a turn by any angle about the vertical axis."""
    mirror: Fraction = 0.5
    """Chance of negating x, and likewise y."""
    scale: Bounds = (0.9, 1.1)
    """Range of the cloud's uniform scale."""
    image_scale: Bounds = (1.0, 1.0)
    """Range of the images' scale."""
    image_crop: tuple[PositiveInt, PositiveInt] | None = None
    """Width and height of a random crop along the bottom edge, after scaling. Unset: no crop."""
    image_flip: Fraction = 0.5
    """Chance of flipping an image left to right."""
    colour_jitter: Fraction = 0.4
    """Largest relative change of brightness, contrast and saturation."""


class TrainSettings(Settings):
    epochs: PositiveInt = 50
    """Passes over the training split."""
    lr: PositiveFloat = 0.002
    """AdamW's peak learning rate. It falls along a cosine."""
    image_lr_scale: PositiveFloat = 0.1
    """The image encoder's learning rate, as a share of `lr`."""
    weight_decay: NonNegativeFloat = 0.005
    """Decay of weight matrices."""
    warmup: Fraction = 0.05
    """Share of the steps over which the learning rate rises."""
    clip_norm: PositiveFloat = 10.0
    """Gradients are scaled down to this norm."""
    batch_size: PositiveInt = 1
    """Frames in a forward pass."""
    accumulate: PositiveInt = 1
    """Forward passes in an optimiser step."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds the weights, the order of frames and the augmentation. A list makes a run for each."""
    validate_every: PositiveInt = 1
    """Epochs between validations. The last epoch is always validated."""
    checkpoint_activations: bool = False
    """Recompute each block in the backward pass: less memory, more time, the same weights."""
    save_minutes: NonNegativeFloat = 10.0
    """Longest time between checkpoints."""
    loader_workers: NonNegativeInt | None = None
    """Processes that load frames. Unset: none on a CPU; on a GPU, the job's threads less one, at most 8."""


# How a run is carried out, not what it computes: these stay out of its key.
EXECUTION_SETTINGS = {"checkpoint_activations", "save_minutes", "loader_workers"}


class OpsSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    backend: Literal["auto", "numba", "reference"] = "auto"
    """Implementation of the scan and the sparse convolution. `reference` is plain PyTorch."""
