"""Parallel loops that start from inside a kernel.

Waking a sleeping thread takes longer than most loops of a round. So each worker spins in compiled code on
its slot of a shared array, and exits after a spin limit without a task. The caller reclaims any range that
its worker has not claimed, so it never waits for a worker that is sleeping or descheduled.
"""

# mypy: allow-untyped-defs

import platform

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xboost._backends.cpu.jit import allocate_aligned, jit_helper, jit_kernel
from xboost._core.threads import ThreadPool, get_core_count

#: The fields of a slot, which is padded to two cache lines, and the values of `_STATE`.
_STATE, _IS_RUNNING, _SPIN_LIMIT, _FUNCTION, _ARGUMENTS, _LOW, _HIGH = range(7)
_IDLE, _POSTED, _CLAIMED, _STOPPED = range(4)

#: The operation counts that justify posting a range to a worker, and starting a worker.
_MIN_COST_PER_RANGE, _MIN_COST_PER_WORKER = 3_000, 25_000

_CAN_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
#: A worker spins for about a millisecond, or for the duration of a few parallel loops if that is longer.
_SPINS_PER_COST, _MIN_SPIN_COST = (0.1 if _CAN_PAUSE else 3.0), 400_000

_STOPPED_SLOT = np.array([_STOPPED, 0, 0])
_I64 = ir.IntType(64)
_TASK_TYPE = ir.FunctionType(ir.VoidType(), [_I64] * 4)


class SpinThreadPool:
    """The spinning workers of one backend, limited to the core count because they busy-wait."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self._thread_pool = thread_pool
        self.thread_count = min(thread_pool.thread_count, get_core_count())
        self._slots = allocate_aligned(self.thread_count, 16).view(np.int64)
        self._slots[:] = 0
        self._caller_slot = self._slots[:1]

    def start_workers(self, estimated_cost: float) -> np.ndarray:
        """Start the workers that `estimated_cost` operations justify, and return their `thread_slots`.

        `parallel_for` takes the result, which has one slot per thread. Slot 0 is the caller's.
        """
        if estimated_cost < 2 * _MIN_COST_PER_WORKER:
            return self._caller_slot
        slots = self._slots[: int(estimated_cost // _MIN_COST_PER_WORKER)]
        for thread in range(1, len(slots)):
            slots[thread, _SPIN_LIMIT] = _SPINS_PER_COST * max(estimated_cost, _MIN_SPIN_COST)
            if not slots[thread, _IS_RUNNING]:
                _run_worker(_STOPPED_SLOT, 0)  # Compile on this thread, where an error propagates.
                slots[thread, _IS_RUNNING] = 1
                self._thread_pool.submit(_run_worker, slots[thread], thread)
        return slots

    def stop_workers(self) -> None:
        self._slots[:, _STATE] = _STOPPED


@intrinsic
def make_task(typing_context, body, arguments):
    """Bind `body(low, high, thread, *arguments)` for `parallel_for`. Valid until the caller returns."""
    call_signature = body.get_call_type(typing_context, (types.int64,) * 3 + tuple(arguments), {})
    compiled = body.dispatcher.overloads[call_signature.args]

    def codegen(context, builder, signature, args):
        stored = cgutils.alloca_once_value(builder, args[1])
        function = ir.Function(builder.module, _TASK_TYPE, builder.module.get_unique_name("task"))
        function.linkage = "internal"
        inner = ir.IRBuilder(function.append_basic_block())
        values = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(function.args[3], stored.type)))
        context.call_internal_no_propagate(
            inner, compiled.fndesc, call_signature, [*function.args[:3], *values]
        )
        inner.ret_void()
        context.add_linking_libs([compiled.library])
        addresses = [builder.ptrtoint(pointer, _I64) for pointer in (function, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(body, arguments), codegen


@intrinsic
def _call_task(_, function, low, high, thread, arguments):
    def codegen(context, builder, signature, args):
        builder.call(builder.inttoptr(args[0], _TASK_TYPE.as_pointer()), args[1:])

    return types.void(*[types.int64] * 5), codegen


@intrinsic
def _compare_and_swap(_, slot, old, new):
    """Atomically set a slot's state to `new` if it is `old`, and return whether it was."""

    def codegen(context, builder, signature, args):
        state = context.make_array(slot)(context, builder, args[0]).data
        return builder.extract_value(builder.cmpxchg(state, args[1], args[2], "seq_cst"), 1)

    return types.boolean(slot, types.int64, types.int64), codegen


@intrinsic
def _poll_state(_, slot):
    """Load a slot's state, after a pause instruction that yields to the sibling hardware thread."""

    def codegen(context, builder, signature, args):
        if _CAN_PAUSE:
            function_type = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse2.pause"), []
            )
        return builder.load_atomic(context.make_array(slot)(context, builder, args[0]).data, "acquire", 8)

    return types.int64(slot), codegen


@jit_helper
def parallel_for(
    thread_slots: np.ndarray, task: tuple[int, int], item_count: int, estimated_cost: float
) -> None:
    """Run `task` on equal ranges of `range(item_count)`. `estimated_cost` is the total operation count."""
    function, arguments = task
    range_count = max(1, int(min(len(thread_slots), item_count, estimated_cost / _MIN_COST_PER_RANGE)))
    for thread in range(1, range_count):
        slot = thread_slots[thread]
        slot[_FUNCTION], slot[_ARGUMENTS] = function, arguments
        slot[_LOW], slot[_HIGH] = item_count * thread // range_count, item_count * (thread + 1) // range_count
        _compare_and_swap(slot, slot[_STATE], _POSTED)
    _call_task(function, 0, item_count // range_count, 0, arguments)
    for thread in range(1, range_count):
        slot = thread_slots[thread]
        if _compare_and_swap(slot, _POSTED, _IDLE):
            _call_task(function, slot[_LOW], slot[_HIGH], thread, arguments)
        while _poll_state(slot) != _IDLE:
            pass


@jit_kernel
def _run_worker(slot: np.ndarray, thread: int) -> None:
    spins = 0
    while spins < slot[_SPIN_LIMIT]:
        state = _poll_state(slot)
        spins = slot[_SPIN_LIMIT] if state == _STOPPED else spins + 1
        if state == _POSTED and _compare_and_swap(slot, _POSTED, _CLAIMED):
            _call_task(slot[_FUNCTION], slot[_LOW], slot[_HIGH], thread, slot[_ARGUMENTS])
            _compare_and_swap(slot, _CLAIMED, _IDLE)
            spins = 0
    slot[_IS_RUNNING] = 0
