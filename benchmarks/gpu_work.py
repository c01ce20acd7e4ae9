"""The work that a training pass gives a GPU, counted in its traced graphs. It needs no card.

Tensors are on the CPU, under its bfloat16 autocast. Inductor fuses as it does for Triton.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.exc import InductorError
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime import JITFunction

from benchmarks.held_out import copy_scans, plan_in
from benchmarks.loader import built_store
from benchmarks.table import Table
from feast.data.batch import Clouds, map_tensors
from feast.data.dataset import FrameDataset
from feast.data.loader import BatchRequest, TrainingBatches
from feast.ops import NeighbourTable, on_triton
from feast.training.trainer import new_network

_FREE = ("empty", "new_empty", "empty_like", "_unsafe_view", "detach", "lift_fresh")


class _TracedError(Exception):
    """Stops a compilation once it has been counted."""


class Work(TorchDispatchMode):
    """Launches, and the bytes that those outside our Triton kernels read and write."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self._table = cache(
            lambda rows: NeighbourTable(torch.empty(rows, 27, dtype=torch.int32, device="meta"))
        )

    def __torch_dispatch__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = function(*arguments, **keywords or {})
        self._add_operator(function, [arguments, result], "meta")
        return result

    def _add_operator(self, function: Any, values: Any, device: str) -> None:
        tensors = [
            one for one in tree_leaves(values) if isinstance(one, Tensor) and one.device.type == device
        ]
        if tensors and not function.is_view and function.overloadpacket.__name__ not in _FREE:
            self.counts.update(launches=1, bytes=sum(map(_bytes, tensors)))

    def add_graph(self, graph: GraphModule, _: Any) -> GraphModule:
        """As PyTorch runs it without a compiler."""
        for node in _operators(graph):
            if node.target.namespace == "feast":
                self._add_ours(node)
            else:
                self._add_operator(
                    node.target, map_arg((node.args, node), lambda one: one.meta["val"]), "cpu"
                )
        return graph

    def add_fused(self, graph: GraphModule, inputs: Any, **options: Any) -> GraphModule:
        def count(kernels: Sequence[Any]) -> None:
            for kernel in kernels:
                called = getattr(getattr(kernel, "node", None), "op_overload", None)
                if getattr(called, "namespace", None) != "feast" and (
                    size := kernel.get_read_write_buffers_sizes()
                ):
                    self.counts.update(launches=1, bytes=size)
            raise _TracedError

        for node in _operators(graph):
            if node.target.namespace == "feast":
                self._add_ours(node)
        settings = {"cpu_backend": "triton", "_post_fusion_custom_pass": count, "fx_graph_cache": False}
        with torch._inductor.config.patch(settings):
            try:
                compile_fx_inner(graph, inputs, **options)
            except InductorError as error:
                if not isinstance(error.inner_exception, _TracedError):
                    raise
        return graph

    def _add_ours(self, node: Any) -> None:
        """An operator of ours launches several kernels, and some of PyTorch's."""
        name = node.target.overloadpacket.__name__
        with unset_fake_temporarily():
            arguments = map_arg(node.args, self._unvalued)
            saved, (*tensors,) = arguments[:2] if name.endswith("_backward") else ((), arguments[:-1])
            if name.startswith("submanifold_conv"):
                tensors[2] = self._table(len(tensors[2])).table
            else:
                tensors[2] = torch.linspace(0, len(tensors[1]), len(tensors[2])).long()  # the clouds' offsets
            with self, patch.object(JITFunction, "run", lambda *_, **__: self.counts.update(launches=1)):
                for deferred in filter(callable, tree_leaves(getattr(on_triton, name)(*saved, *tensors))):
                    deferred()

    @staticmethod
    def _unvalued(node: Node) -> Tensor:
        return torch.empty(node.meta["val"].shape, dtype=node.meta["val"].dtype, device="meta")


def _operators(graph: GraphModule) -> list[Any]:
    return [node for node in graph.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]


def _bytes(tensor: Tensor) -> int:
    """An expanded tensor is read only once."""
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


def _trace(network: torch.nn.Module, batch: Clouds, compiler: Callable[..., Any]) -> None:
    def backend(graph: GraphModule, inputs: Any) -> None:
        compiler(graph, inputs)
        raise _TracedError

    torch.compiler.reset()
    with (
        patch("feast.ops.backend.choose_backend", lambda *_: "triton"),
        patch("feast.ops.on_triton.launch.ROWS_WORTH_TUNING", float("inf")),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True, enable_autograd_cache=False),
        torch.autocast("cpu", torch.bfloat16),
    ):
        try:
            torch.compile(network, backend=backend, fullgraph=True, dynamic=False)(batch)
        except BackendCompilerFailed as error:
            if not isinstance(error.inner_exception, _TracedError):
                raise


def measure(root: Path) -> list[Table]:
    with TemporaryDirectory() as name:
        copy_scans(root, folder := Path(name))
        plan = plan_in(folder, model={"pretrained": False})
        built_store(plan)
        dataset = FrameDataset(plan)
        drawn = TrainingBatches(dataset)(BatchRequest(dataset.frame_ids, 0))
    sizes: list[int] = []
    map_tensors(drawn, lambda tensor: sizes.append(tensor.nbytes) or tensor)
    batch, network = drawn.microbatches[0].to("cpu"), new_network(plan.config)[1].train()
    plain, fused = Work(), Work()
    _trace(network, batch, aot_autograd(fw_compiler=plain.add_graph))
    _trace(network, batch, partial(compile_fx, inner_compile=fused.add_fused))
    rows = [
        [way, f"{work.counts['launches']:,}", f"{work.counts['bytes'] / 1e9:.0f}"]
        for way, work in (("as it is", plain), ("with `ops.compile`", fused))
    ]
    return [
        Table(
            f"A training pass of `semantickitti-feast`: {len(batch.sizes)} scans, {batch.cost:,} voxels",
            ["network", "launches", "GB moved outside our kernels"],
            rows,
        ),
        Table("Its batches", ["scans", "MB"], [[str(len(dataset.frame_ids)), f"{sum(sizes) / 1e6:.0f}"]]),
    ]
