"""Where a run's curves go: TensorBoard's files, and on request Weights & Biases or MLflow."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from feast.config.schema import Config
from feast.config.validation import flattened
from preprocess.cache.keys import key_of

Log = Callable[[int, Mapping[str, float]], None]  # a step, and values by name
_MLFLOW_LONGEST_VALUE = 6000


@contextmanager
def open_curves(run: Path, config: Config, steps_done: int) -> Iterator[Log]:
    """A run that is started again goes on with the same curves."""
    with ExitStack() as stack:
        board = stack.enter_context(SummaryWriter(run / "tensorboard", purge_step=steps_done + 1))
        service = {"wandb": _wandb, "mlflow": _mlflow, None: None}[config.tracking.service]
        send = stack.enter_context(service(run, config)) if service else None

        def log(step: int, values: Mapping[str, float]) -> None:
            for name, value in values.items():
                board.add_scalar(name, value, step)
            if send:
                send(step, values)

        yield log


def _identity(run: Path) -> str:
    """It changes when `--forcerun train` discards the curves."""
    first = min(run.glob("tensorboard/*"), key=lambda path: path.name)
    return key_of(str(run.resolve()), first.name)


@contextmanager
def _wandb(run: Path, config: Config) -> Iterator[Log]:
    import wandb

    with wandb.init(
        project=config.tracking.project,
        name=config.name or run.name,
        id=_identity(run),
        resume="allow",
        dir=run,
        config=config.model_dump(mode="json"),
    ) as tracked:
        # Its own step can never go back, as ours does after a kill.
        tracked.define_metric("*", step_metric="step")
        yield lambda step, values: tracked.log({**values, "step": step})


@contextmanager
def _mlflow(run: Path, config: Config) -> Iterator[Log]:
    import mlflow

    mlflow.set_experiment(config.tracking.project)
    identity, name = _identity(run), config.name or run.name
    found: Any = mlflow.search_runs(filter_string=f"tags.feast_mamba = '{identity}'", output_format="list")

    def log(step: int, values: Mapping[str, float]) -> None:
        mlflow.log_metrics({_plain(key): value for key, value in values.items()}, step)

    with mlflow.start_run(
        found[0].info.run_id if found else None, run_name=name, tags={"feast_mamba": identity}
    ):
        if not found:
            settings = flattened(config.model_dump(mode="json"))
            mlflow.log_params({_plain(key): text[:_MLFLOW_LONGEST_VALUE] for key, text in settings})
        yield log


def _plain(name: str) -> str:
    """MLflow refuses other characters."""
    return re.sub(r"[^\w./ -]", "_", name)
