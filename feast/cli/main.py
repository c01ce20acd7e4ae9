"""The feast-mamba command. Each subcommand imports its own code, so that --help is instant."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from preprocess.errors import InputError


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "init":
            from feast.cli.init import init_folder

            init_folder(arguments.folder)
        else:
            from feast.cli.inspect import inspect

            if arguments.export and not arguments.frame:
                parser.error("--export needs --frame")
            inspect(
                arguments.configfile,
                arguments.preset,
                arguments.frame,
                arguments.export,
                as_json=arguments.json,
            )
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="feast-mamba",
        description="Mamba networks on point clouds. `snakemake` runs the pipeline itself.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('feast-mamba')}")
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="make a working folder for snakemake")
    init.add_argument("folder", type=Path, metavar="DIR")
    inspect = commands.add_parser("inspect", help="describe the cache, or decode one frame")
    inspect.add_argument("--json", action="store_true", help="print JSON instead of a table")
    inspect.add_argument("--frame", metavar="ID", help="list one frame's arrays, such as 08/000000")
    inspect.add_argument("--export", type=Path, metavar="F.npz", help="save that frame's arrays")
    inspect.add_argument(
        "--configfile",
        type=Path,
        metavar="FILE",
        help="default: config.yaml, or what snakemake last ran with if that is more recent",
    )
    inspect.add_argument(
        "--preset", help="which of the config's presets, if it lists several (default: the last)"
    )
    return parser
