"""The cached frames that one config asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from feast.config.schema import Config
from feast.vision.stage import IMAGE_FEATURES, export_features
from preprocess.arrays import Array
from preprocess.datasets.base import Dataset
from preprocess.errors import InputError
from preprocess.intake.fingerprint import Fingerprint
from preprocess.stages.catalogue import with_sources
from preprocess.stages.export import export_frame
from preprocess.stages.shards import Shard
from preprocess.stages.store import FrameStore


@dataclass(frozen=True, kw_only=True, repr=False)
class Cache:
    config: Config
    splits: dict[str, list[str]]  # frame IDs
    shards: list[Shard]
    official: bool  # whether these are the whole official splits
    missing: list[str]  # what `dataset.partial` went without
    notes: Sequence[str] = ()  # on the data, for the user
    fingerprint: Fingerprint | None = None  # of a folder's training clouds
    copies: Path | None = None  # set by a training job, on its node

    @cached_property
    def dataset(self) -> Dataset:
        return self.config.source

    @cached_property
    def store(self) -> FrameStore:
        return FrameStore(self.config.cache.root, self.shards, self.copies)

    @property
    def ids(self) -> list[str]:
        return [frame.id for shard in self.shards for frame in shard.frames]

    @property
    def classes(self) -> list[str]:
        return self.dataset.class_map.names

    @property
    def features(self) -> tuple[str, ...]:
        return self.config.features

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, frame_id: str) -> dict[str, Array]:
        """One frame as arrays, from every stage that is built. docs/cache.md lists them."""
        stages = self.config.all_stages
        built = [stages[name].stage for name in self.built_stages(frame_id)]
        frame = self.store.frame(frame_id)
        arrays = export_frame(frame, [stage for stage in built if stage is not IMAGE_FEATURES])
        return arrays | (export_features(frame) if IMAGE_FEATURES in built else {})

    def built_stages(self, frame_id: str) -> list[str]:
        """The stages that can be decoded for a frame."""
        shard, stages = self.store.shard_of(frame_id), self.config.all_stages
        present = {name for name in stages if shard.path(self.config.cache.root, name).exists()}
        built = [name for name in stages if present.issuperset(with_sources(stages, [name]))]
        if not built:
            raise InputError(f"frame {frame_id} is not cached yet. Run `snakemake --cores all preprocess`.")
        return built

    @cached_property
    def leaked(self) -> list[str]:
        """The held-out frames that are trained on too. A scene counts under any ID, if its files do."""
        frames = {frame.id: frame for shard in self.shards for frame in shard.frames}
        has_files = self.dataset.task == "scenes" and not self.dataset.simulated
        contents = {one: tuple(frame.digests.values()) if has_files else one for one, frame in frames.items()}
        trained = {contents[one] for one in self.splits["train"]}
        return [
            one for one in (*self.splits["val"], *self.splits.get("test", ())) if contents[one] in trained
        ]
