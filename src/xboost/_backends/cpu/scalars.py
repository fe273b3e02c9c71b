"""The namespace `xp` that a boosting algorithm's formulas receive when they are compiled for scalars."""

from numpy import exp, log

from xboost._backends.cpu.jit import jit_helper

__all__ = ["exp", "log", "where"]


@jit_helper
def where(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false
