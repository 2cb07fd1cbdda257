"""A digest of everything that a kernel's machine code is made from.

Numba's own cache notices edits only to the file that defines a kernel, and would go on running a stale callee. This
follows what the compiler follows: the kernel's bytecode, the constants and compiled functions that it names, and the
methods that it may call on its arguments. So an edit to a comment, to plain Python or to another kernel costs no
compilation. It reads loaded code, not files, so it also holds in a zip, or when a file changes under a running program.
"""

import enum
import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

_PLAIN = (int, float, complex, str, bytes, slice, range, np.dtype, type(None), enum.Enum, types.Type)

_first_seen: dict[Callable[..., Any], str] = {}


class Fingerprint:
    """The `digest` of a kernel for some argument types.

    `reliable` is false if the program has changed a constant since an earlier compilation, because a function that was
    compiled then keeps the old value, and the digest describes the new one.
    """

    def __init__(self, kernel: Dispatcher, arguments: Iterable[types.Type]) -> None:
        self._functions: dict[Callable[..., Any], str] = {}
        self._classes: set[type] = set()
        self._names: set[str] = set()
        lines = [self._value(kernel), *map(self._type, arguments)]
        methods: dict[tuple[type, str], str] = {}
        # Which method a name means depends on inferred types, so take it from every class that is in reach.
        while found := {(cls, name) for cls in self._classes for name in self._names & set(dir(cls))} - methods.keys():
            methods |= {(cls, name): self._value(getattr(cls, name)) for cls, name in found}
        lines += sorted(f"{_name(cls)}.{name}={method}" for (cls, name), method in methods.items())
        lines += sorted(self._functions.values())
        self.digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        changed = [text for function, text in self._functions.items() if _first_seen.setdefault(function, text) != text]
        self.reliable = not changed

    def _type(self, kind: Any) -> str:
        if hasattr(kind, "held"):
            return f"address of {self._type(kind.held)}"
        if isinstance(kind, types.BaseTuple):
            return f"{self._value(getattr(kind, 'instance_class', None))}{[self._type(member) for member in kind]}"
        return f"{kind} {self._value(getattr(kind, 'dispatcher', getattr(kind, 'instance_class', None)))}"

    def _value(self, value: Any, names: Iterable[str] = ()) -> str:
        """Text that changes whenever `value` does. Of a module, only the attributes in `names` count."""
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] == "numpy":  # it loads lazily, and its version is in the cache's key
                return value.__name__
            used = [name for name in names if name in vars(value)]
            # Leaving out the name that led here ends any cycle of modules.
            return str({name: self._value(vars(value)[name], [n for n in names if n != name]) for name in used})
        if isinstance(compiled := getattr(value, "_numba_type_", None), types.Dispatcher):
            return self._function(compiled.dispatcher)
        if isinstance(value, enum.EnumType):
            return f"{_name(value)}{list(value.__members__.items())}"
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            self._classes.add(value)
            return f"{_name(value)}{value._fields}{self._value(tuple(value._field_defaults.items()))}"  # type: ignore[attr-defined]
        if isinstance(value, tuple):
            return f"{self._value(type(value))}{[self._value(member) for member in value]}"
        if isinstance(value, frozenset):
            return str(sorted(map(self._value, value)))
        if isinstance(value, np.ndarray | np.generic):
            return f"{value.dtype}{value.shape}{value.strides}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames, value.co_names
            return f"{shape}{value.co_code.hex()}{value.co_exceptiontable.hex()}{self._value(value.co_consts)}"
        return repr(value) if isinstance(value, _PLAIN) else _name(value)

    def _function(self, compiled: Dispatcher) -> str:
        function = compiled.py_func
        code, scope = function.__code__, function.__globals__
        names = sorted(set(_names_in(code)))
        closure = [self._value(cell.cell_contents, names) for cell in function.__closure__ or ()]
        label = f"{_name(function)}{closure}"
        if function not in self._functions:
            self._functions[function] = ""  # it may call itself
            self._names.update(names)
            if function.__doc__ and code.co_consts[:1] == (function.__doc__,):
                code = code.replace(co_consts=(None, *code.co_consts[1:]))
            used = {name: self._value(scope[name], names) for name in names if name in scope}
            defaults = self._value((function.__defaults__, *(function.__kwdefaults__ or {}).items()))
            self._functions[function] = f"{label}{self._value(code)}{defaults}{used}"
        return f"{label}{compiled.targetoptions.get('forceinline')}{compiled.targetoptions.get('nogil')}"


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that `code` mentions."""
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names_in(inner)


def _name(value: Any) -> str:
    named = value if hasattr(value, "__name__") else type(value)
    return f"{getattr(named, '__module__', '')}.{getattr(named, '__qualname__', named.__name__)}"
