"""Cache entries that no run, running workflow or current config uses."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from feast.pipeline.claims import entries_of, live_claims
from feast.pipeline.plan import Plan
from feast.pipeline.steps import plan_steps
from preprocess.files import bytes_in

_log = logging.getLogger(__name__)
_KEY = "[0-9a-f]" * 16
_ENTRIES = (f"*-{_KEY}.zarr", f"{_KEY}.safetensors")  # whatever else is there is the user's
_DRAFTS = ".*.partial"


def collect_garbage(plans: Sequence[Plan], *, delete: bool, forget: Sequence[Path] = ()) -> None:
    unused = unused_entries(plans, forget)
    sizes = [bytes_in(path) for path in unused]
    for path, size in zip(unused, sizes, strict=True):
        print(f"{size / 1e6:10.1f} MB  {path}")
        if delete:
            _remove(path)
    total = f"{len(unused)} unused entries, {sum(sizes) / 1e6:,.1f} MB"
    print(
        f"Removed {total}." if delete else f"{total}." + (" Add --delete to remove them." if unused else "")
    )


def unused_entries(plans: Sequence[Plan], forget: Sequence[Path] = ()) -> list[Path]:
    cache = plans[0].config.cache.root
    # Listed before the claims are read: a workflow claims an entry before it writes it.
    folders = {cache / name for plan in plans for name in (*plan.config.all_stages, "encoders")}
    found = sorted(
        path for folder in folders for pattern in (*_ENTRIES, _DRAFTS) for path in folder.glob(pattern)
    )
    claims = live_claims(cache, plans[0].config.results.root, forget)
    for folder in sorted(claims.lost):
        _log.warning("%s is gone, and its entries are kept. If it is deleted, give it to --forget.", folder)
    used = claims.entries.union(*(entries_of(plan_steps(plan), cache) for plan in plans))
    return [
        path
        for path in found
        if str(path.relative_to(cache)) not in used and not (claims.busy and path.match(_DRAFTS))
    ]


def _remove(path: Path) -> None:
    if path.is_dir():
        # Renamed first, so that an interrupted removal leaves no half shard under a good name.
        shutil.rmtree(path if path.match(_DRAFTS) else path.rename(path.with_name(f".{path.name}.partial")))
    else:
        path.unlink()
