"""Operations over rows: an array API reference backend, and compiled backends for NumPy and CuPy."""
