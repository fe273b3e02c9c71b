"""Run the CUDA kernels' own source on NumPy arrays.

Each thread of a block is a generator that yields at a barrier. Threads and blocks run in a shuffled order,
and uninitialized memory holds NaN or 77, so a missing barrier or a read of unset memory changes the result.
"""

import ast
import inspect
import random
import sys
from types import FunctionType, SimpleNamespace

import numpy as np

from xboost._backends.cuda.jit import bind
from xboost._backends.cuda.launcher import Launcher
from xboost._core.arrays import HOST


class Memory:
    """An array as a kernel may use it: one element at a time, and no index from the end."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return self.array[self._check_index(index)]

    def __setitem__(self, index, value):
        self.array[self._check_index(index)] = value

    def _check_index(self, index):
        if type(index) is tuple:
            assert len(index) == len(self.shape) and min(index) >= 0, index
        else:
            assert len(self.shape) == 1 and index >= 0, index
        return index


class Jit:
    """What the kernels use of `cupyx.jit`."""

    def __init__(self, dynamic_bytes):
        self.threadIdx, self.blockIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)
        self.dynamic_bytes, self.shared = dynamic_bytes, {}

    def shared_memory(self, dtype, size):
        """One array for each function that declares any."""
        owner = sys._getframe(1).f_code
        if owner not in self.shared:
            size = self.dynamic_bytes // np.dtype(dtype).itemsize if size is None else size
            self.shared[owner] = Memory(make_uninitialized_array(size, dtype))
        return self.shared[owner]

    @staticmethod
    def range(*bounds, unroll):
        return range(*bounds)

    def atomic_add(self, memory, index, value):
        return self._apply_atomic(np.add, memory, index, value)

    def atomic_min(self, memory, index, value):
        return self._apply_atomic(min, memory, index, value)

    def atomic_max(self, memory, index, value):
        return self._apply_atomic(max, memory, index, value)

    @staticmethod
    def _apply_atomic(operation, memory, index, value):
        previous = memory[index]
        assert previous.dtype == value.dtype
        memory[index] = operation(previous, value)
        return previous


def make_uninitialized_array(shape, dtype):
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 77, dtype)


class BarrierRewriter(ast.NodeTransformer):
    """Makes each barrier yield its line, and delegates to each callee that has a barrier."""

    def __init__(self, scope):
        self.scope = scope

    def visit_Call(self, node):
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if name == "jit.syncthreads":
            return ast.copy_location(ast.Yield(ast.Constant(node.lineno)), node)
        if inspect.isgeneratorfunction(self.scope.get(name)):
            return ast.copy_location(ast.YieldFrom(node), node)
        return node


GENERATOR_CODE = {}


def convert_to_generator(function):
    """`function` as a generator function if it reaches a barrier. Its callees are converted already."""
    code = function.__code__
    if code not in GENERATOR_CODE:
        tree = ast.increment_lineno(ast.parse(inspect.getsource(code)), code.co_firstlineno - 1)
        tree = ast.fix_missing_locations(BarrierRewriter(function.__globals__).visit(tree))
        scope = dict(function.__globals__)
        exec(compile(tree, code.co_filename, "exec"), scope)
        GENERATOR_CODE[code] = scope[code.co_name].__code__
    return FunctionType(GENERATOR_CODE[code], function.__globals__)


class Emulator(Launcher):
    """A small device. A replay calls the captured function again."""

    block_size, large_block_size = 32, 64

    def __init__(self, seed=0, multiprocessor_count=16, max_shared_bytes=48 * 1024):
        super().__init__(HOST, multiprocessor_count, max_shared_bytes)
        self.order, self.capture_count = random.Random(seed), 0

    def empty(self, shape, dtype="float64"):
        return make_uninitialized_array(shape, dtype)

    def capture(self, function):
        self.capture_count += 1
        return function

    def run_variant(self, variant, block_count, args, shared_bytes):
        assert type(block_count) is int and 0 < block_count < 2**31
        assert all(type(arg) in (np.ndarray, int, float, bool) for arg in args)
        super().run_variant(variant, block_count, args, shared_bytes)
        kernel, _, block_size, constants = variant
        jit = Jit(shared_bytes)
        names = {"jit": jit, "round": np.rint, "BLOCK_SIZE": block_size, **dict(constants)}
        run = convert_to_generator(bind(kernel, names, convert_to_generator))
        args = [Memory(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with np.errstate(all="ignore"):
            for block in self.order.sample(range(block_count), block_count):
                jit.blockIdx.x, jit.shared = np.uint32(block), {}
                self._run_block(jit, run, args, block_size)
                assert sum(memory.array.nbytes for memory in jit.shared.values()) <= self.max_shared_bytes

    def _run_block(self, jit, run, args, block_size):
        threads = list(map(np.uint32, self.order.sample(range(block_size), block_size)))
        if not inspect.isgeneratorfunction(run):
            for jit.threadIdx.x in threads:
                run(*args)
            return
        running, barriers = [(thread, run(*args)) for thread in threads], set()
        while barriers != {None}:
            barriers = set()
            for jit.threadIdx.x, steps in running:
                barriers.add(next(steps, None))
            assert len(barriers) == 1, "the threads of a block reached different barriers"
