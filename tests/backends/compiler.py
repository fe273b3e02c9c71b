"""Build kernels as CuPy would, without a device. This uses CuPy's private names."""

import os
from unittest import mock


def build(variants, architecture):
    """The machine code of one unit of kernel variants, by all of CuPy's own steps short of loading it."""
    from cupy._core import core
    from cupy.cuda import compiler, function

    from xboost._backends.cuda.compiler import translate_variants

    class Unloaded(function.Module):
        def load(self, code):
            self.code = code

    code, options, _ = translate_variants(variants)
    option = f"-arch=sm_{architecture}", "cubin"
    with (
        mock.patch.dict(os.environ, CUPY_CACHE_IN_MEMORY="1"),
        mock.patch.object(compiler, "_get_arch", lambda: architecture),
        mock.patch.object(compiler, "_get_arch_for_options_for_nvrtc", lambda _: option),
        mock.patch.object(compiler, "function", mock.Mock(Module=Unloaded)),
    ):
        return core.compile_with_cache(code, options, prepend_cupy_headers=False).code  # as RawModule does
