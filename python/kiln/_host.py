"""The host's Python side: the functions of host.lua, and what stands for Kiln's objects and modules.

The host is opened by the first call of `lua`, so importing the package costs next to nothing.
"""

from __future__ import annotations

import atexit
import os

from . import _arrays, _core
from ._errors import Error, MissingName

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Self

_functions: dict[str, Any] = {}


def lua(name: str) -> Any:
    """A function of host.lua, or else of Lua's `kiln`."""
    if name not in _functions:
        if not _functions:
            with open(os.path.join(os.path.dirname(__file__), "host.lua"), encoding="utf-8") as file:
                find = _core.compile_chunk(file.read(), "host.lua")()
            _core.set_collector(find("collect"))
            _functions["find"] = find
        _functions[name] = named(_functions["find"](name), "kiln." + name)
    return _functions[name]


def is_function(value: object) -> bool:
    return type(value) is type(len) and type(getattr(value, "__self__", None)).__module__ == _core.__name__


def named(value: Any, name: str) -> Any:
    if is_function(value):
        value.__self__.rename(name)
    return value


class Object:
    """A value that stays in Kiln, such as a C struct, a pointer or an instance of a C++ class.

    Its fields, elements and methods are those that it has in Lua.
    """

    __module__ = "kiln"
    __slots__ = ("_kiln_function", "__dict__", "__weakref__")
    _kiln_function: Any
    _kiln_reader = "member"

    def __init__(self, function: Any) -> None:
        object.__setattr__(self, "_kiln_function", function)

    def _kiln_value(self) -> Any:
        return self._kiln_function

    def _kiln_ask(self, question: str, *arguments: Any) -> Any:
        return _core.call_for(self._kiln_function.__self__.family, lua(question), self._kiln_function, *arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_kiln_") or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(name)
        try:
            return self[name]
        except Error as error:
            raise MissingName(*error.args) from None

    def __getitem__(self, key: Any) -> Any:
        return named(self._kiln_ask(self._kiln_reader, key), str(key))

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._kiln_ask("assign", key, value)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._kiln_function(*arguments, **keywords)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a kiln.Object cannot be iterated; index it")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Object) and bool(self._kiln_ask("equal", other))

    def __hash__(self) -> int:
        return 0  # Lua's equality may be a metamethod

    def __reduce__(self) -> str:
        raise TypeError("Kiln's objects cannot be pickled; load the module in each process")

    def __repr__(self) -> str:
        return str(self._kiln_ask("text"))


class Module(Object):
    """What a load gives: a namespace of functions, kernels, variables and constants."""

    __module__ = "kiln"
    __slots__ = ()
    _kiln_reader = "field"

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        if is_function(value):  # it follows reloads, whereas a variable must be read each time
            self.__dict__[name] = value
        return value

    def __dir__(self) -> list[str]:
        return list(self._kiln_ask("names"))

    def __repr__(self) -> str:
        return f"<kiln.Module {self._kiln_ask('info')['name']!r}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, copies: object) -> Self:
        return self


def as_module(value: Any) -> Any:
    """A module that `wrap` has made a function stays one."""
    return Module(value._kiln_function) if isinstance(value, Object) else value


def _adopt(function: Any, is_kernel: bool) -> Any:
    """What stands for a kernel, or for any value that is not a function. Either comes as a builtin that holds it."""
    if not is_kernel:
        return Object(function)
    if os.environ.get("KILN_CUDA") != "sim":
        return function
    return _core.call_for(function.__self__.family, lua("staged_kernel"), function)


def _record(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Makes a call in which a tensor requires gradients."""
    from .torch import _autograd

    return _autograd.record(function, arguments)


def _as_last_table(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """Keywords are a launch, or an op's options."""
    return (*arguments, keywords)


_core.set_hooks(
    Error, _arrays.Array, _arrays.classify, _adopt, _record, _arrays.as_default, _as_last_table, _arrays.as_view
)
os.register_at_fork(before=_core.before_fork, after_in_parent=_core.after_fork, after_in_child=_core.in_child)
atexit.register(_core.stop_settling)
