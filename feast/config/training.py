"""Settings of the training recipe."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_validator,
)

from preprocess.extensions import Component, subclass_of
from preprocess.settings import Folder, Settings


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


Fraction = Annotated[float, Field(ge=0, le=1)]
Bounds = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ascending)]


class AugmentSettings(Settings):
    enabled: bool = True
    """Off: train on the frames as they are."""
    views: Annotated[int, Field(ge=1, le=64)] = 1
    """Turned copies of each training frame's voxels, neighbours and orders to cache."""
    rotate: Fraction = 0.5
    """Chance of a turn by any angle about the vertical axis."""
    mirror: Fraction = 0.5
    """Chance of negating x, and likewise y."""
    scale: Bounds = (0.9, 1.1)
    """Range of the cloud's scale."""
    tilt: Annotated[float, Field(ge=0, le=180)] = 0.0
    """Largest tilt about x and about y, in degrees; each has a chance of a half."""
    shift: NonNegativeFloat = 0.0
    """Largest shift along each axis."""
    scale_per_axis: bool = False
    """Draw a scale for each axis. This and the keys down to `paste` make a sample rebuild its indices."""
    jitter: NonNegativeFloat = 0.0
    """Standard deviation of each coordinate's noise."""
    elastic: tuple[tuple[PositiveFloat, PositiveFloat], ...] = ()
    """Elastic distortions, each a cell size and a magnitude in metres."""
    drop_points: Fraction = 0.0
    """Chance of dropping a fifth of the points."""
    sparsest: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Half of the samples keep only a share of their points, from this one up to all."""
    thin_within: NonNegativeFloat = 0.0
    """A scan is thinned within this distance of its sensor, where most points lie, so that a step is cheaper.
    At half of that distance, a quarter of the points stay."""
    slope: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Half of the samples are put on a slope of up to this rise a metre. Walls stay upright."""
    stretch: Annotated[float, Field(ge=1)] = 1.0
    """Half of the samples are made taller or flatter, by up to this factor."""
    low_noise: Fraction = 0.0
    """Chance of adding up to 3% of unlabelled points below the others, as a sensor's noise."""
    wide_roofs: Fraction = 0.0
    """Chance that a piece of a patch's raised, flat surface is repeated to cover much of the patch."""
    crop_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """A voxel model keeps this share of a frame's points (with `train.max_voxels`, of its voxels), those
    nearest to a random one."""
    farthest: PositiveInt | None = None
    """An object's `model.points` are drawn from so many of its farthest points. Unset: from all."""
    mix3d: Fraction = 0.0
    """Chance of overlaying another scene."""
    lasermix: Fraction = 0.0
    """Chance of swapping bands of elevation with another scan."""
    polarmix: Fraction = 0.0
    """Chance of swapping a half turn with another scan, and pasting its objects."""
    polarmix_classes: tuple[NonNegativeInt, ...] = ()
    """The classes, from 0, that PolarMix pastes."""
    sectormix: Fraction = 0.0
    """Chance of joining a sector of the scan with sectors of three others."""
    kerb: Fraction = 0.0
    """Chance of raising a scan by 6 to 16 cm beyond a straight line, 1.2 to 6 m from the sensor."""
    kerb_classes: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    """Pairs of a class and what it becomes beyond that kerb, such as road and sidewalk."""
    paste: Annotated[int, Field(ge=0, le=1000)] = 0
    """Objects to stand on each scan's ground. They are cut from up to 128 evenly spaced training scans, and
    thinned for their new distance at the resolution of `range_images`."""
    paste_kinds: tuple[tuple[NonNegativeInt, ...], ...] = ()
    """Lists of classes that are cut together, such as pole and sign. Each list is pasted equally often."""
    ground_classes: tuple[NonNegativeInt, ...] = ()
    """The classes that make up the ground, for `kerb` and `paste`."""
    auto_contrast: Fraction = 0.0
    """Chance of stretching the points' colours."""
    colour_noise: Fraction = 0.0
    """Largest shift of the points' colours, and the standard deviation of their noise."""
    drop_colour: Fraction = 0.0
    """Chance of zeroing the points' colours."""
    drop_normals: Fraction = 0.0
    """Chance of zeroing the normals."""
    drop_features: Fraction = 0.0
    """Chance that a sample's intensity is its mean at every point, and likewise its colour, its
    `nir` and its return numbers, so that the model also learns to do without each."""
    gain: Annotated[float, Field(ge=1)] = 1.0
    """Largest factor by which a sample's intensity is brighter or darker, and likewise its `nir`."""
    drop_images: Fraction = 0.0
    """Chance that a sample comes without its images, so that the model also learns to do without them."""
    image_scale: Bounds = (1.0, 1.0)
    """Range of the images' scale."""
    image_crop: tuple[PositiveInt, PositiveInt] | None = None
    """Width and height of a random crop along the bottom edge, after scaling. Unset: no crop."""
    image_flip: Fraction = 0.5
    """Chance of flipping an image left to right."""
    colour_jitter: Fraction = 0.4
    """Largest relative change of an image's brightness, contrast and saturation."""
    transforms: tuple[
        Annotated[SerializeAsAny[Component], subclass_of("feast.data.transforms:Transform")], ...
    ] = ()
    """Your own transforms, each with its `name` and settings: see [Extending](extending.md#a-transform)."""

    @property
    def mixed_share(self) -> float:
        return self.mix3d + self.lasermix + self.polarmix + self.sectormix

    @property
    def always_rebuilds(self) -> bool:
        """Whether no training sample can use the cached neighbours and orders."""
        moves = self.scale_per_axis or self.jitter or self.elastic
        selects = self.crop_share < 1 or self.thin_within or self.paste or self.mixed_share > 1 - 1e-9
        return self.enabled and bool(moves or selects)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.mixed_share > 1 + 1e-9:
            raise ValueError(
                "mix3d, lasermix, polarmix and sectormix exclude each other, so they must add up to 1 or less"
            )
        if self.kerb and not (self.kerb_classes and self.ground_classes):
            raise ValueError("kerb needs kerb_classes and ground_classes")
        if self.paste and not (self.paste_kinds and self.ground_classes):
            raise ValueError("paste needs paste_kinds and ground_classes")
        return self


class PatchSettings(Settings):
    voxels: Annotated[int, Field(ge=64)] | None = None
    """Train on patches of about so many voxels, and label in windows: see [Patches](auto.md#patches).
    Unset: on whole frames."""
    per_epoch: PositiveInt = 1000
    """Patches in an epoch."""
    balance: Fraction = 0.5
    """How much more often patches lie on rare classes: 0 is not at all, and 1 makes all classes as common."""
    widest_object: PositiveFloat = 128.0
    """The terrain is found below anything up to this wide, in metres."""


class AutoSettings(Settings):
    derive: Literal["nothing", "voxels", "everything"] = "nothing"
    """Which settings of a `folder` dataset follow from its data: see [the plan](auto.md#the-plan)."""
    minutes: Annotated[float, Field(gt=0, le=1e6)] = 10.0
    """With `derive: everything`, the time that one CPU core should need. More buys a better model."""
    estimate: float | None = None
    """The minutes that the derived plan will take on one core. It is filled in for you."""
    reasons: Mapping[str, str] = {}
    """Why each derived setting has its value. It is filled in for you."""


class LossSettings(Settings):
    cross_entropy: NonNegativeFloat = 1.0
    """Weight of the cross-entropy (the paper's alpha)."""
    lovasz: NonNegativeFloat = 1.0
    """Weight of the Lovász-softmax (beta)."""
    poly_focal: NonNegativeFloat = 0.0
    """Weight of the Poly-1 sigmoid focal loss."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Share of the cross-entropy's target that is spread over all classes."""
    class_weights: tuple[NonNegativeFloat, ...] | None = None
    """Cross-entropy weight of each class. Unset: all equal."""
    orthogonal_range: NonNegativeFloat = 0.1
    """Weight of the penalty between voxel and range features (gamma)."""
    orthogonal_points: NonNegativeFloat = 0.1
    """Weight of the penalty between those two and the point features (delta)."""
    orthogonal_absolute: NonNegativeFloat = 1.0
    """Within a penalty, the weight of the absolute cosine (lambda 1)."""
    orthogonal_squared: NonNegativeFloat = 1.0
    """Within a penalty, the weight of the squared cosine (lambda 2)."""
    terms: tuple[Annotated[SerializeAsAny[Component], subclass_of("feast.training.losses:Loss")], ...] = ()
    """Your own losses, each with its `name`, `weight` and settings: see [Extending](extending.md#a-loss)."""


class TrainSettings(Settings):
    init_from: Folder | None = None
    """A finished run to fine-tune. Its head is replaced if the classes differ."""
    resume_from: Folder | None = None
    """A finished or stopped run to go on from, with its optimiser and step. `epochs` includes its own."""
    epochs: PositiveInt = 50
    """Passes over the training split."""
    max_steps: PositiveInt | None = None
    """End after so many optimiser steps, if that is sooner; the learning rate's schedule shrinks to fit."""
    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"
    """`adamw` is the papers'. `muon` orthogonalises the hidden matrices' steps; short runs learn more.
    `sgd` has a Nesterov momentum of 0.9."""
    lr: PositiveFloat = 0.002
    """The peak learning rate. It falls along a cosine, unless `lr_drops` is set."""
    first_lr_share: Fraction = 0.1
    """Where the warm-up starts, as a share of `lr`."""
    final_lr_share: Fraction = 0.001
    """Where the learning rate ends, as a share of `lr`."""
    cosine_until: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Share of the steps after which the cosine has ended, and the learning rate stays level."""
    lr_drops: tuple[Fraction, ...] = ()
    """In place of the cosine: shares of the steps at which the learning rate drops, each time by the same
    factor, to end at `final_lr_share`."""
    block_lr_scale: PositiveFloat = 1.0
    """The learning rate of the model's blocks, such as its Mamba layers, as a share of `lr`."""
    image_lr_scale: NonNegativeFloat = 0.1
    """The learning rate of the image encoder, or of the head on `image_features`, as a share of `lr`.
    0 freezes the encoder, with its norms' statistics."""
    weight_decay: NonNegativeFloat = 0.005
    """Decay of weight matrices."""
    warmup: Fraction = 0.05
    """Share of the steps over which the learning rate rises."""
    clip_norm: PositiveFloat = 10.0
    """Gradients are scaled down to this norm."""
    batch_size: PositiveInt = 1
    """Frames in a batch."""
    accumulate: PositiveInt = 1
    """Batches in an optimiser step."""
    voxel_budget: PositiveInt = 220_000
    """A batch with more voxels (points, if the model has no voxels) is split into several forward passes."""
    max_points: Annotated[int, Field(ge=64)] = 400_000
    """A larger frame, or mix of frames, is cropped to the points nearest to a random one. With `max_voxels`,
    it is first thinned, to no fewer than two points a voxel on average."""
    max_voxels: PositiveInt | None = None
    """A voxel model moves and distorts each frame by itself, crops it to so many voxels and only then mixes
    it, as Pointcept does. Unset: crops count points, and a mix is moved as a whole."""
    max_gigabytes: PositiveFloat | None = None
    """A voxel model also keeps its samples, and the tiles that it labels, small enough for their activations
    to take about this much memory. Unset: only the counts limit them."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds the weights, the order of frames and the augmentation. A list makes a run for each."""
    validate_every: PositiveInt = 1
    """Epochs between validations, for the curves. The epochs that `keep` chooses among are validated too."""
    keep: Literal["best", "last"] = "best"
    """The weights that the run keeps: the best of ten evenly spaced epochs, or the last. Always the last
    where the held-out split is a test split."""
    checkpoint_activations: bool = False
    """Recompute each block in the backward pass: less memory, more time, the same weights."""
    save_minutes: NonNegativeFloat = 10.0
    """Longest time between checkpoints."""
    loader_workers: NonNegativeInt | None = None
    """Processes that load frames. Unset: none on a CPU; on a GPU, the job's threads less one, at most 8."""


# How a run is carried out, not what it computes: these stay out of its key.
EXECUTION_SETTINGS = {"checkpoint_activations", "save_minutes", "loader_workers", "validate_every"}


class EvaluateSettings(Settings):
    max_points: Annotated[int, Field(ge=64)] = 400_000
    """A voxel model labels a larger frame in overlapping tiles of this many points."""
    tta: bool = False
    """Also score with test-time augmentation, in metrics-tta.json, and use it in `submission`."""
    smallest_part: NonNegativeInt = 0
    """In part segmentation, a part with fewer points than this is outvoted by their neighbours."""


class TrackingSettings(Settings):
    service: Literal["wandb", "mlflow"] | None = None
    """Also send the config and the curves to Weights & Biases or MLflow. Unset: only TensorBoard's files."""
    project: str = "feast-mamba"
    """The project, which MLflow calls an experiment."""


class OpsSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    processes: PositiveInt | None = None
    """Processes that share a step's frames. Unset: one for each visible GPU."""
    backend: Literal["auto", "numba", "triton", "extensions", "reference"] = "auto"
    """Who runs the scan and the sparse convolution: see [GPUs](gpu.md)."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the activations; weights and scan states stay float32. `auto`: bfloat16 on a GPU that has it."""
    compile: bool = False
    """Train through `torch.compile`, if a trial finds it right and faster: see [GPUs](gpu.md#compiling)."""
