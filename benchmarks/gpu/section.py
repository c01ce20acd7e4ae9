"""The process of one section: SECTION DEVICE KITTI_ROOT OUT WORK."""

import sys
from pathlib import Path

import torch

from benchmarks.gpu import inference, plans, scan, sparse_conv, training
from benchmarks.gpu.bench import Bench
from feast.ops.backend import set_threads

_SECTIONS = {
    "cache": plans.build_cache,
    "scan": scan.measure,
    "sparse_conv": sparse_conv.measure,
    "inference": inference.measure,
    "training": training.measure_feast,
    "pcm": training.measure_pcm,
    "agreement": inference.measure_agreement,
}


def main() -> None:
    section, device, root, out, work = sys.argv[1:]
    bench = Bench(section, torch.device(device), Path(root), Path(out), Path(work))
    set_threads(bench.threads)
    torch.manual_seed(0)
    if section != "cache":
        name = (
            torch.cuda.get_device_name()
            if bench.on_gpu
            else "CPU rehearsal: Numba for us, the reference for mamba-ssm"
        )
        bench.record("machine", device=name, torch=torch.__version__, threads=bench.threads)
    _SECTIONS[section](bench)
    sys.exit(bench.failed)


if __name__ == "__main__":
    main()
