"""A float32 vector type for Numba, so that speed does not hang on what the auto-vectoriser notices.

It emits generic LLVM vectors, which compile for any CPU. Vectors take + - * / with each other and with
scalars. Loads and stores run along an array's last axis, which must be dense, and check no bounds.

Numba's cache watches only the file of the outermost kernel: after editing code that kernels in other files
call, delete every __pycache__ under feast/ops.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

Vector = Any  # exists only inside kernels
Lowering = tuple[Any, Callable[..., Any]]  # an intrinsic's signature and code generator


def _target_features() -> str:
    chosen = getattr(numba.config, "CPU_FEATURES", None)
    return codegen.get_host_cpu_features() if chosen is None else chosen


LANES = 16 if "+avx512f" in _target_features() else 8

# Without reference counts (_nrt) a kernel cannot allocate, but threads do not contend over shared arrays.
KERNEL_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INTERNAL_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {"no_cpython_wrapper": True}
kernel: Callable[..., Any] = numba.njit(cache=True, **KERNEL_OPTIONS)
subroutine: Callable[..., Any] = numba.njit(**_INTERNAL_OPTIONS)
inlined: Callable[..., Any] = numba.njit(forceinline=True, **_INTERNAL_OPTIONS)
# Numba's own annotation counts the typing context as an argument of each call.
intrinsic: Callable[..., Any] = numba.extending.intrinsic


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


_SINGLE, _DOUBLE = VectorType(LANES), VectorType(2 * LANES)


def _integers(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors of the result's type, a scalar being repeated in every lane."""
    result = signature.return_type
    blank = ir.Constant(context.get_value_type(result), None)
    vectors = []
    for value, kind in zip(arguments, signature.args, strict=True):
        if not isinstance(kind, VectorType):
            scalar = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, blank, _integers([0] * result.lanes))
        vectors.append(value)
    return vectors


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            vectors = {kind for kind in arguments if isinstance(kind, VectorType)}
            return vectors.pop()(*arguments) if len(vectors) == 1 else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # "contract" allows fused multiply-adds but no reordering.
        operands = _vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, vector: VectorType) -> Any:
    """The address of array[index], given the types and values of (array, index)."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    ]
    strides = [*cgutils.unpack_tuple(builder, array.strides)[:-1], context.get_constant(types.intp, 4)]
    address = builder.bitcast(array.data, cgutils.voidptr_t)
    for position, stride in zip(index, strides, strict=True):
        address = builder.gep(address, [builder.mul(position, stride)])
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


def _loading(result: VectorType, *kinds: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature.args, arguments, result), align=4)

    return result(*kinds), generate


def _storing(array: Any, index: Any, value: VectorType, *, add: bool) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, stored = _pointer(context, builder, signature.args, arguments, value), arguments[2]
        if add:
            stored = builder.fadd(builder.load(pointer, align=4), stored, flags=["contract"])
        builder.store(stored, pointer, align=4)

    return types.void(array, index, value), generate


@intrinsic
def zero(typing: Any) -> Lowering:
    return _SINGLE(), lambda context, *_: context.get_constant_null(_SINGLE)


@intrinsic
def double_zero(typing: Any) -> Lowering:
    """A zero of 2 * LANES lanes."""
    return _DOUBLE(), lambda context, *_: context.get_constant_null(_DOUBLE)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Lowering:
    return _loading(_SINGLE, array, index)


@intrinsic
def load_like(typing: Any, array: Any, index: Any, example: VectorType) -> Lowering:
    """Load as many lanes as the example has."""
    return _loading(example, array, index, example)


@intrinsic
def store(typing: Any, array: Any, index: Any, value: VectorType) -> Lowering:
    return _storing(array, index, value, add=False)


@intrinsic
def accumulate(typing: Any, array: Any, index: Any, value: VectorType) -> Lowering:
    return _storing(array, index, value, add=True)


@intrinsic
def where_less(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Lowering:
    """In each lane, `chosen if left < right else otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, chosen, otherwise = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), chosen, otherwise)

    return _SINGLE(left, right, chosen, otherwise), generate


@intrinsic
def low_bits_as_exponent(typing: Any, value: VectorType) -> Lowering:
    """The floats whose exponent fields are the lowest bits of the given ones."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shift = _integers([23] * value.lanes)
        return builder.bitcast(
            builder.shl(builder.bitcast(arguments[0], shift.type), shift), arguments[0].type
        )

    return value(value), generate


@intrinsic
def row_sums(typing: Any, array: Any, index: Any) -> Lowering:
    """The sums of the LANES vectors at index, index + 1, ... along the first axis, one in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _pointer(context, builder, signature.args, arguments, _SINGLE)
        stride = builder.extract_value(context.make_array(array)(context, builder, arguments[0]).strides, 0)
        rows = [
            builder.load(cgutils.pointer_add(builder, first, builder.mul(stride, stride.type(row))), align=4)
            for row in range(LANES)
        ]
        even, odd = _integers(range(0, 2 * LANES, 2)), _integers(range(1, 2 * LANES, 2))
        while len(rows) > 1:
            rows = [
                builder.fadd(builder.shuffle_vector(*pair, even), builder.shuffle_vector(*pair, odd))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return _SINGLE(array, index), generate


@intrinsic
def lane_sum(typing: Any, value: VectorType) -> Lowering:
    """The sum of a vector's lanes, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = arguments[0]
        for bit in range(value.lanes.bit_length() - 1):
            partners = _integers([lane ^ (1 << bit) for lane in range(value.lanes)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return total

    return value(value), generate


@intrinsic
def sqrt(typing: Any, value: VectorType) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.sqrt.v{value.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return value(value), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Lowering:
    """Start bringing array[index] into the L2 cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _pointer(context, builder, signature.args, arguments, _SINGLE), cgutils.voidptr_t
        )
        hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # read, locality, data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints]
        )

    return types.void(array, index), generate
