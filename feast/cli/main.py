"""The feast-mamba command. Each subcommand imports its own code, so that --help is instant."""

import argparse
import logging
import math
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from feast.runtime.environment import ignore_stray_ranks
from preprocess.errors import InputError
from preprocess.imports import lasting_imports
from preprocess.intake.options import Options, Unit, Up

if TYPE_CHECKING:
    from feast.pipeline.plan import Plan


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    ignore_stray_ranks()
    try:
        arguments.act(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted; what was finished is kept.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _plans(arguments: Namespace) -> list["Plan"]:
    from feast.pipeline.written import configured_plans

    return configured_plans(arguments.configfile, arguments.preset)


def _init(arguments: Namespace) -> None:
    from feast.cli.init import init_folder

    init_folder(arguments.folder)


def _check(arguments: Namespace) -> None:
    from feast.cli.check import check

    check(_plans(arguments)[-1], arguments.out, as_json=arguments.json)


def _inspect(arguments: Namespace) -> None:
    from feast.cli.inspect import inspect

    if arguments.export and not arguments.frame:
        raise InputError("--export needs --frame.")
    inspect(_plans(arguments)[-1], arguments.frame, arguments.export, as_json=arguments.json)


def _view(arguments: Namespace) -> None:
    from feast.cli.view import view

    view(_plans(arguments)[-1], arguments.frame, arguments.out, arguments.run, arguments.voxel)


def _options(arguments: Namespace) -> Options:
    return Options(
        unit=arguments.unit,
        up=arguments.up,
        sensor=arguments.sensor and tuple(arguments.sensor),
        scales=dict(arguments.scale),
        columns=arguments.columns and tuple(arguments.columns.replace(",", " ").split()),
        force=arguments.force,
    )


def _evaluate(arguments: Namespace) -> None:
    with lasting_imports():
        from feast.cli.evaluate import print_scores
        from feast.predict.scoring import evaluate

    same = ("frames", "split", "dataset", "checkpoint", "device", "trust_code")
    given: dict[str, Any] = {name: getattr(arguments, name) for name in same} | {
        "classes": dict(arguments.map)
    }
    scores = evaluate(arguments.run, arguments.root, options=_options(arguments), **given)
    print_scores(scores, as_json=arguments.json)


def _predict(arguments: Namespace) -> None:
    with lasting_imports():
        from feast.cli.predict import predict
        from feast.predict.request import Request

    cameras = [] if arguments.no_camera else arguments.camera
    request = Request(
        _options(arguments),
        arguments.format == "npy",
        cameras,
        arguments.category,
        not arguments.no_confidence,
        arguments.probabilities,
    )
    predict(arguments.run, arguments.inputs, arguments.out, request, arguments.device, arguments.trust_code)


def _export(arguments: Namespace) -> None:
    with lasting_imports():
        from feast.predict.export import export

    export(arguments.run, arguments.out, trust_code=arguments.trust_code)
    print(f"wrote {arguments.out}")


def _bench(arguments: Namespace) -> None:
    with lasting_imports():
        from feast.cli.bench import bench

    bench(arguments.device, as_json=arguments.json)


def _gc(arguments: Namespace) -> None:
    from feast.cli.gc import collect_garbage
    from feast.pipeline.written import configured_plans

    # Both what config.yaml says now and what snakemake last ran with
    plans = [*_plans(arguments), *configured_plans(Path("config.yaml"), None)]
    collect_garbage(plans, delete=arguments.delete, forget=arguments.forget)


def _scale(text: str) -> tuple[str, float]:
    field, _, factor = text.partition("=")
    try:
        if not 0 < float(factor) < math.inf:
            raise ValueError
        return field, float(factor)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=FACTOR, such as intensity=0.01") from None


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="feast-mamba",
        description="Mamba networks on point clouds. `snakemake` runs the pipeline itself.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('feast-mamba')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    configured = ArgumentParser(add_help=False)
    configured.add_argument(
        "--configfile",
        type=Path,
        metavar="FILE",
        help="default: config.yaml, or what snakemake last ran with if that is more recent",
    )
    configured.add_argument("--preset", help="which of the config's presets (default: the last)")

    init = commands.add_parser("init", help="make a working folder for snakemake")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(act=_init)

    check = commands.add_parser("check", parents=[configured], help="audit the data before any compute")
    check.add_argument("--out", type=Path, default=Path("check"), metavar="DIR", help="for overlay pictures")
    check.add_argument("--json", action="store_true", help="print JSON")
    check.set_defaults(act=_check)

    inspect = commands.add_parser(
        "inspect", parents=[configured], help="describe the cache, or decode a frame"
    )
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.add_argument("--frame", metavar="ID", help="list one frame's arrays, such as 08/000000")
    inspect.add_argument("--export", type=Path, metavar="F.npz", help="save that frame's arrays")
    inspect.set_defaults(act=_inspect)

    view = commands.add_parser("view", parents=[configured], help="draw a cached frame")
    view.add_argument("--frame", metavar="ID", required=True)
    view.add_argument("--out", type=Path, metavar="FILE", required=True, help="a .png, .html or .ply file")
    view.add_argument("--run", type=Path, help="whose predictions to show (default: the config's run)")
    view.add_argument("--voxel", type=int, metavar="ROW", help="whose neighbours and pixels to show")
    view.set_defaults(act=_view)

    of_a_run = ArgumentParser(add_help=False)
    of_a_run.add_argument("run", type=Path, metavar="RUN", help="such as results/latest, or an exported file")
    of_a_run.add_argument("--trust-code", action="store_true", help="import the run's own model or dataset")

    labelling = ArgumentParser(add_help=False, parents=[of_a_run])
    labelling.add_argument("--unit", choices=get_args(Unit), help="of files that state none")
    labelling.add_argument("--up", choices=get_args(Up), help="the axis that points up, as y or --up=-z")
    labelling.add_argument(
        "--sensor", type=float, nargs=3, metavar=("X", "Y", "Z"), help="its place (default: found)"
    )
    labelling.add_argument(
        "--scale",
        type=_scale,
        action="append",
        default=[],
        metavar="FIELD=FACTOR",
        help="multiply a field by this (default: match it to the training data)",
    )
    labelling.add_argument("--columns", metavar="NAMES", help="of files that name none, as x,y,z,intensity")
    labelling.add_argument("--force", action="store_true", help="label clouds unlike the training data too")
    labelling.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")

    evaluate = commands.add_parser("evaluate", parents=[labelling], help="score a run on labelled data")
    evaluate.add_argument("root", type=Path, nargs="?", metavar="ROOT", help="default: the run's own data")
    evaluate.add_argument("--split", choices=("train", "val", "test"), help="default: val")
    evaluate.add_argument("--frames", nargs="+", default=(), metavar="ID", help="or their leading parts")
    evaluate.add_argument("--dataset", metavar="NAME", help="ROOT's reader, if it is not the run's")
    evaluate.add_argument(
        "--map",
        type=lambda text: text.partition("=")[::2],
        action="append",
        default=[],
        metavar="THEIRS=OURS",
        help="score a class or id of the data as one of the run's classes, or `ignore` it",
    )
    evaluate.add_argument(
        "--checkpoint", choices=("last", "best"), help="default: the weights that were kept"
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.set_defaults(act=_evaluate)

    predict = commands.add_parser("predict", parents=[labelling], help="label point files with a run")
    predict.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="point files, or folders of them"
    )
    predict.add_argument("--out", type=Path, metavar="DIR", required=True)
    predict.add_argument(
        "--format", choices=("input", "npy"), default="input", help="npy: the labels as an array"
    )
    fields = predict.add_mutually_exclusive_group()
    fields.add_argument("--no-confidence", action="store_true", help="write the labels and nothing else")
    fields.add_argument("--probabilities", action="store_true", help="write every class's probability too")
    camera = predict.add_mutually_exclusive_group()
    camera.add_argument("--no-camera", action="store_true", help="label from the points alone")
    camera.add_argument(
        "--camera",
        type=Path,
        nargs=2,
        action="append",
        metavar=("IMAGE", "CALIBRATION"),
        help="may be repeated (default: images that lie beside the cloud)",
    )
    predict.add_argument("--category", help="the kind of object, for part segmentation")
    predict.set_defaults(act=_predict)

    export = commands.add_parser("export", parents=[of_a_run], help="write a run as one file")
    export.add_argument(
        "--out", type=Path, metavar="FILE", required=True, help="a .safetensors or .onnx file"
    )
    export.set_defaults(act=_export)

    bench = commands.add_parser("bench", help="check and time the kernels on this machine; needs no data")
    bench.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    bench.add_argument("--json", action="store_true", help="print JSON")
    bench.set_defaults(act=_bench)

    gc = commands.add_parser("gc", parents=[configured], help="list cache entries that nothing uses")
    gc.add_argument("--delete", action="store_true", help="remove them")
    gc.add_argument(
        "--forget",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder that was deleted, not moved, so that its runs' entries are unused",
    )
    gc.set_defaults(act=_gc)
    return parser
