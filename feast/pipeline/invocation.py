"""How Snakemake was called. This is the only module that touches Snakemake's `workflow` object."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from feast.config.presets import merged
from feast.config.validation import read_yaml


class Invocation:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def in_cluster_job(self) -> bool:
        """A cluster job parses the Snakefile again."""
        return self._workflow.remote_exec

    @property
    def on_cluster(self) -> bool:
        """Whether the jobs run elsewhere."""
        return self.in_cluster_job or self._workflow.non_local_exec

    @property
    def executes(self) -> bool:
        """False for a dry run, and for options that only look, such as --dag."""
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @property
    def cores(self) -> int | None:
        """On a cluster there is no total."""
        try:
            return self._workflow.cores
        except WorkflowError:
            return None

    def targets_beside(self, target: str) -> set[str] | None:
        """The others that were typed, or None without this one. The Snakefile is read before it is told."""
        from snakemake.cli import get_argument_parser

        if target not in sys.argv:  # which spares most calls a second parser
            return None
        typed = set(get_argument_parser().parse_known_args(sys.argv[1:])[0].targets or ())
        return typed - {target} if target in typed else None

    def as_written(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Snakemake passes over a repeated key, and lets a file's number outlast the command line's text."""
        for file in self._workflow.configfiles:
            read_yaml(Path(file))
        return merged(config, self._workflow.config_settings.overwrite_config)

    def forces(self, names: Iterable[str]) -> bool:
        """Whether --forcerun, --force or --forceall applies to any of these rules."""
        asked = self._workflow.dag_settings
        forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        return asked.forceall or not forced.isdisjoint(names)

    def force(self, rule: str) -> None:
        """Run this rule's jobs though their outputs exist. Call it while the DAG is built."""
        self._workflow.dag.forcerules.add(self._workflow.get_rule(rule))
