"""`cupyx.jit` kernels for CuPy arrays. Only `device` imports CuPy, and only when it is called."""
