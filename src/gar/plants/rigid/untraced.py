"""Keeps the building of arms out of `torch.compile`, which would rewrite its NumPy as PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def untraced[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if sys.modules.get("torch._dynamo") is None:  # nothing can be compiling
            return function(*arguments, **options)
        return sys.modules["torch"].compiler.disable(function)(*arguments, **options)

    return call
