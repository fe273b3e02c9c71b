"""The reference backend, in array API code. The CPU and CUDA backends are tested against it."""
