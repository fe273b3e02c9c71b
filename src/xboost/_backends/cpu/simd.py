"""SIMD vector types for Numba, which LLVM maps to the vector registers of the CPU.

Numba does not vectorize prefix sums or scattered pairs. A `position` is an element offset from the
start of a contiguous array, and is not bounds-checked.
"""

# mypy: allow-untyped-defs

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from xboost._core.constants import MIN_WEIGHT, SIMD_WIDTH

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """The Numba type of `width` float64 or int32 lanes."""

    def __init__(self, width: int, is_integer: bool = False) -> None:
        self.width, self.is_integer = width, is_integer
        super().__init__(name=f"Vector{width}{'i' * is_integer}")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(_I32 if self.is_integer else ir.DoubleType(), self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, vector):
        super().__init__(manager, vector, vector.llvm)


PAIR, WIDE, INTEGERS = Vector(2), Vector(SIMD_WIDTH), Vector(2 * SIMD_WIDTH, is_integer=True)


def _emit_shuffle(builder, first, second, lanes):
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _emit_broadcast(builder, scalar, width):
    single_lane = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return _emit_shuffle(builder, single_lane, single_lane, [0] * width)


def _as_vector(context, builder, value, value_type, vector):
    if isinstance(value_type, Vector):
        return value
    return _emit_broadcast(builder, context.cast(builder, value, value_type, types.float64), vector.width)


def _emit_pointer(context, builder, signature, args, element):
    """Emit a pointer of type `element` to position `args[1]` of the array `args[0]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    position = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(data, [position]), element.as_pointer())


def _emit_llvm_call(builder, name, *values):
    value_type = values[0].type
    signature = ir.FunctionType(value_type, [value_type] * len(values))
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{value_type.count}f64"
    )
    # These flags let LLVM turn a power of one half into a square root.
    return builder.call(function, values, fastmath=("nsz", "ninf"))


def _dispatch_on_element_type(on_doubles, on_integers):
    return lambda builder, a, b: (on_integers if a.type.element == _I32 else on_doubles)(builder, a, b)


def _make_extremum_emitter(comparison):
    compare = _dispatch_on_element_type(
        lambda builder, a, b: builder.fcmp_ordered(comparison, a, b),
        lambda builder, a, b: builder.icmp_signed(comparison, a, b),
    )
    return lambda builder, a, b: builder.select(compare(builder, a, b), a, b)


_emit_maximum = _make_extremum_emitter(">")
_emit_add = _dispatch_on_element_type(ir.IRBuilder.fadd, ir.IRBuilder.add)


def _overload_binary(function, emit):
    """Overload `function` for two vectors, or a vector and a scalar."""

    @intrinsic
    def apply(_, first, second):
        vector = first if isinstance(first, Vector) else second

        def codegen(context, builder, signature, args):
            return emit(
                builder, *(_as_vector(context, builder, *arg, vector) for arg in zip(args, signature.args))
            )

        return vector(first, second), codegen

    @overload(function)
    def _(first, second):
        if isinstance(first, Vector) or isinstance(second, Vector):
            return lambda first, second: apply(first, second)
        return None


def maximum(first, second):
    """The lane-wise maximum. Only compiled code can call it."""
    raise NotImplementedError


def minimum(first, second):
    """The lane-wise minimum. Only compiled code can call it."""
    raise NotImplementedError


_overload_binary(operator.add, _emit_add)
_overload_binary(operator.sub, _dispatch_on_element_type(ir.IRBuilder.fsub, ir.IRBuilder.sub))
_overload_binary(operator.mul, ir.IRBuilder.fmul)
_overload_binary(operator.truediv, ir.IRBuilder.fdiv)
_overload_binary(operator.pow, lambda builder, *values: _emit_llvm_call(builder, "pow", *values))
_overload_binary(maximum, _emit_maximum)
_overload_binary(minimum, _make_extremum_emitter("<"))


@intrinsic
def _compute_abs(_, vector):
    return vector(vector), lambda context, builder, signature, args: _emit_llvm_call(builder, "fabs", *args)


@overload(abs)
def _(value):
    return (lambda value: _compute_abs(value)) if isinstance(value, Vector) else None


def _make_loader(vector):
    @intrinsic
    def load(_, array, position):
        def codegen(context, builder, signature, args):
            return builder.load(_emit_pointer(context, builder, signature, args, vector.llvm), align=8)

        return vector(array, position), codegen

    return load


load_pair, load_wide, load_integers = map(_make_loader, (PAIR, WIDE, INTEGERS))


@intrinsic
def store_vector(_, array, position, vector):
    def codegen(context, builder, signature, args):
        builder.store(args[2], _emit_pointer(context, builder, signature, args, vector.llvm), align=8)

    return types.void(array, position, vector), codegen


@intrinsic
def add_in_place(_, array, position, vector):
    """Add `vector` to the elements of `array` at `position`."""

    def codegen(context, builder, signature, args):
        pointer = _emit_pointer(context, builder, signature, args, vector.llvm)
        builder.store(_emit_add(builder, builder.load(pointer, align=8), args[2]), pointer, align=8)

    return types.void(array, position, vector), codegen


def _make_selector(comparison):
    """Make an intrinsic for the lane-wise `if_true if value <comparison> bound else if_false`."""

    @intrinsic
    def select(_, value, bound, if_true, if_false):
        def codegen(context, builder, signature, args):
            return builder.select(builder.fcmp_ordered(comparison, *args[:2]), *args[2:])

        return WIDE(WIDE, WIDE, WIDE, WIDE), codegen

    return select


select_if_greater, select_if_less_equal = _make_selector(">"), _make_selector("<=")


@intrinsic
def make_pair(_, first, second):
    def codegen(context, builder, signature, args):
        return builder.insert_element(_emit_broadcast(builder, args[0], 2), args[1], _I32(1))

    return PAIR(types.float64, types.float64), codegen


@intrinsic
def broadcast_wide(_, scalar):
    return WIDE(types.float64), lambda context, builder, signature, args: _emit_broadcast(
        builder, args[0], SIMD_WIDTH
    )


@intrinsic
def get_lane(_, vector, index):
    return types.float64(vector, types.int64), lambda context, builder, _, args: builder.extract_element(
        *args
    )


@intrinsic
def cumsum_pairs(_, vector):
    """Compute the prefix sums of four pairs."""

    def codegen(context, builder, signature, args):
        values = args[0]
        for shift in 2, 4:
            lanes = list(range(SIMD_WIDTH - shift, 2 * SIMD_WIDTH - shift))
            values = builder.fadd(values, _emit_shuffle(builder, WIDE.llvm(None), values, lanes))
        return values

    return WIDE(WIDE), codegen


@intrinsic
def tile_pair(_, vector):
    return WIDE(PAIR), lambda context, builder, signature, args: _emit_shuffle(
        builder, *args, *args, [0, 1] * 4
    )


@intrinsic
def deinterleave_pairs(_, first_half, second_half):
    """Split eight pairs into a vector of first components and a vector of second components."""

    def codegen(context, builder, signature, args):
        components = [
            _emit_shuffle(builder, *args, list(range(component, 2 * SIMD_WIDTH, 2))) for component in range(2)
        ]
        return context.make_tuple(builder, signature.return_type, components)

    return types.UniTuple(WIDE, 2)(WIDE, WIDE), codegen


@intrinsic
def reduce_max(_, vector):
    def codegen(context, builder, signature, args):
        values = args[0]
        while (half := values.type.count // 2) > 0:
            halves = (
                _emit_shuffle(builder, values, values, list(range(start, start + half)))
                for start in (0, half)
            )
            values = _emit_maximum(builder, *halves)
        return builder.extract_element(values, _I32(0))

    return types.float64(vector), codegen


@intrinsic
def multiply_with_floor(_, stats, factors):
    """Multiply `stats` by `factors`, keeping positive lanes at `MIN_WEIGHT` or above.

    This is the array API `scale_with_floor` for vectors.
    """

    def codegen(context, builder, signature, args):
        zeros, floor = stats.llvm(None), _emit_broadcast(builder, ir.DoubleType()(MIN_WEIGHT), stats.width)
        lower_bound = builder.select(builder.fcmp_ordered(">", args[0], zeros), floor, zeros)
        return _emit_maximum(builder, builder.fmul(*args), lower_bound)

    return stats(stats, stats), codegen


@intrinsic
def mask_less_equal(_, array, position, limit):
    """Return a bit for each of 64 unsigned integers at `position`, set if it is at most `limit`."""

    def codegen(context, builder, signature, args):
        value_type = ir.VectorType(context.get_data_type(array.dtype), 64)
        values = builder.load(_emit_pointer(context, builder, signature, args, value_type), align=1)
        bound = _emit_broadcast(builder, context.cast(builder, args[2], limit, array.dtype), 64)
        return builder.bitcast(builder.icmp_unsigned("<=", values, bound), _I64)

    return types.uint64(array, position, limit), codegen


@intrinsic
def count_set_bits(_, word):
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def store_offset_indices(_, target, position, source, offset):
    """Store the eight 32-bit integers of `source`, each plus `offset`, at `position` of `target`."""

    def codegen(context, builder, signature, args):
        value_type = ir.VectorType(_I32, 8)
        data = context.make_array(source)(context, builder, args[2]).data
        values = builder.load(builder.bitcast(data, value_type.as_pointer()), align=4)
        values = builder.add(
            values, _emit_broadcast(builder, context.cast(builder, args[3], offset, types.uint32), 8)
        )
        builder.store(values, _emit_pointer(context, builder, signature, args, value_type), align=4)

    return types.void(target, position, source, offset), codegen


@intrinsic
def prefetch(_, array, position):
    """Start loading an element's cache line into the level 2 cache."""

    def codegen(context, builder, signature, args):
        pointer = _emit_pointer(context, builder, signature, args, ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        is_write, locality, is_data = _I32(0), _I32(2), _I32(1)
        builder.call(function, [pointer, is_write, locality, is_data])

    return types.void(array, position), codegen
