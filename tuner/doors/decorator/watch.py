"""What a body reads besides its arguments, so that each call can tell quickly whether any of it has changed.

Python cannot say what a function will read. So this follows the globals and closures of the user's functions, and from
there every attribute that any of them names. That is too much rather than too little: a false alarm costs one check.
"""

import dis
import os
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial, partialmethod
from operator import is_
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from tuner.model.arrays import NUMPY, ArrayLibrary, library_of
from tuner.runtime.callable import wanting_a_gradient

_MOST_ITEMS = 4096  # Of a larger list or dict, only the length is watched, since each call compares them.
_MOST_ARRAY_BYTES = 2**20  # Likewise for the contents of NumPy's arrays.
_MOST_OBJECTS = 20_000  # The nearest ones. A name such as `parent` can lead to all that a program has.
_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen")
# Where callables keep the function that they call.
_WRAPPERS: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    partial | partialmethod: ("func", "args", "keywords"),
    staticmethod | classmethod: ("__func__",),
    property: ("fget",),
    cached_property: ("func",),
}
_NAMING = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM", "LOAD_CONST")  # A text may be for `getattr`.
_ENVIRONMENT = {"environ", "getenv"}
# The methods that run with no mention of their names: of an object that is used, and of a class that is called.
_OF_AN_OBJECT = ("__call__", "__getitem__", "__getattr__", "forward")
_OF_A_CLASS = ("__init__", "__post_init__", *_OF_AN_OBJECT)


class _Binding(NamedTuple):
    """A name, with the function that reads it and the value that it had."""

    read: Callable[[Any], object]
    name: object
    value: object


class Watch:
    """The values that some functions and objects lead to, as they were at the last `renew`."""

    def __init__(self) -> None:
        self._bindings = list[_Binding]()
        self._contents = list[Callable[[], bool]]()  # Each says whether a container or an array is as it was.
        self._ignored = set[object]()
        self._places = list[object]()  # What identifies each of the bindings, and then each of the contents.
        self._arrays = set[object]()  # The places that hold arrays.

    def holds(self, _arguments: object = ()) -> bool:
        """Every warm call asks this."""
        try:
            for read, name, value in self._bindings:
                if read(name) is not value and not _is_equal(read(name), value):
                    return False
        except (AttributeError, ValueError):  # A slot or a closure's variable has been deleted.
            return False
        for is_unchanged in self._contents:  # noqa: SIM110  (a generator would take longer than the rest)
            if not is_unchanged():
                return False
        return True

    def renew(self, function: object, objects: Iterable[object]) -> None:
        walk = _Walk(function, objects)
        bindings = {place: one for place, one in walk.bindings.items() if place not in self._ignored}
        contents = {place: one for place, one in walk.contents.items() if place not in self._ignored}
        self._bindings = list(bindings.values())
        self._contents = list(contents.values())
        self._places = [*bindings, *contents]
        self._arrays = walk.arrays

    @property
    def has_arrays(self) -> bool:
        return bool(self._arrays)

    def sees_a_changed_array(self) -> bool:
        return not self._arrays.isdisjoint(self._changed())

    def ignore_changes(self) -> None:
        """From the next `renew` on, for what has changed since the last. That is for the body's own log or counter."""
        self._ignored.update(self._changed())

    def _changed(self) -> list[object]:
        unchanged = [_is_same(read(name), value) for read, name, value in self._bindings]
        unchanged += [is_unchanged() for is_unchanged in self._contents]
        return [place for place, same in zip(self._places, unchanged, strict=True) if not same]


def _is_equal(value: object, old: object) -> bool:
    return type(value) is type(old) and type(value) in _PLAIN and value == old


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions that it defines."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def innermost(function: Any) -> Any:
    """The plain function in a partial, a method or a wrapper."""
    for name in ("func", "__func__", "__wrapped__"):
        if callable(inner := getattr(function, name, None)):
            return innermost(inner)
    return function


class _Walk:
    """Visits all that a function leads to. A library's code is not entered, unless the function is a part of it."""

    def __init__(self, function: object, objects: Iterable[object]) -> None:
        self.bindings = dict[object, _Binding]()
        self.contents = dict[object, Callable[[], bool]]()
        self.arrays = set[object]()  # Of the keys of both.
        self._package = str(getattr(innermost(function), "__module__", "")).partition(".")[0]
        self._qualified_name = str(getattr(innermost(function), "__qualname__", ""))
        self._classes = set[tuple[type, tuple[str, ...]]]()
        self._names = {"__wrapped__"}
        self._namespaces = list[tuple[object, Mapping[str, Any]]]()
        self._waiting = deque([function, *objects])
        seen = dict[int, object]()
        while self._waiting and len(seen) < _MOST_OBJECTS:
            value = self._waiting.popleft()
            if type(value) not in _PLAIN and id(value) not in seen:
                seen[id(value)] = value
                self._visit(value)
        if not self._names.isdisjoint(_ENVIRONMENT):
            for name in filter(str.isupper, self._names):
                self._bind(os.environ, os.environ.get, name)

    def _visit(self, value: Any) -> None:
        if library := library_of(value):
            self._visit_array(value, library)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            if self._is_users(value.__name__, vars(value).get("__file__")):
                self._visit_namespace(vars(value))
        elif isinstance(value, type):
            self._visit_class(value, _OF_A_CLASS)
        else:
            self._visit_object(value)

    def _visit_class(self, kind: type, unnamed: tuple[str, ...]) -> None:
        """A method's own class is not taken to be called. Its `forward` leads to weights that each step changes."""
        if (kind, unnamed) in self._classes:
            return
        self._classes.add((kind, unnamed))
        is_own = any(self._qualified_name.startswith(f"{base.__qualname__}.") for base in kind.__mro__)
        for base in kind.__mro__:
            module = sys.modules.get(base.__module__)
            if module is None or self._is_users(base.__module__, vars(module).get("__file__")):
                self._visit_namespace(vars(base), owner=base)
                for name in vars(base).keys() & (() if is_own else unnamed):
                    self._bind(base, vars(base).get, name)

    def _is_users(self, module: str | None, file: str | None) -> bool:
        if str(module).partition(".")[0] in (self._package, "__main__"):
            return True
        return file is not None and not file.startswith(_LIBRARY_FOLDERS) and not str(module).startswith("tuner.")

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._waiting.append(getattr(function, "__wrapped__", None))
        if not self._is_users(function.__globals__.get("__name__"), code.co_filename):
            return
        self._waiting.extend([*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
        for cell in function.__closure__ or ():
            self._bind_attribute(cell, "cell_contents")
        for instruction in instructions(code):
            name = instruction.argval
            if instruction.opname == "LOAD_GLOBAL":
                self._names.update(_ENVIRONMENT.intersection([name]))
                if name in function.__globals__:
                    self._bind(function.__globals__, function.__globals__.get, name)
            elif instruction.opname == "IMPORT_NAME":
                self._waiting.append(sys.modules.get(name))
            elif isinstance(name, str) and instruction.opname in _NAMING:
                self._learn(name)

    def _learn(self, name: str) -> None:
        if name not in self._names:
            self._names.add(name)
            for owner, namespace in self._namespaces:
                if name in namespace:
                    self._bind(owner, namespace.get, name)

    def _visit_namespace(self, namespace: Mapping[str, Any], owner: object = None) -> None:
        """A class gives a new view of its namespace each time, so its `owner` identifies that."""
        owner = namespace if owner is None else owner
        self._namespaces.append((owner, namespace))
        for name in self._names.intersection(namespace):
            self._bind(owner, namespace.get, name)

    def _visit_object(self, value: Any) -> None:
        for kind, names in _WRAPPERS.items():
            if isinstance(value, kind):
                self._waiting.extend(getattr(value, name) for name in names)
                return
        if isinstance(value, tuple | frozenset):
            self._waiting.extend(value)
        elif isinstance(value, dict | list | set | deque):
            self._visit_container(value)
        self._visit_class(type(value), _OF_AN_OBJECT)
        for base in type(value).__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, MemberDescriptorType):
                    self._bind_attribute(value, name)
        if type(value).__dictoffset__:
            self._visit_attributes(value)

    def _visit_attributes(self, value: object) -> None:
        own = vars(value)
        self._visit_namespace(own)
        self.contents[id(own)] = partial(_has_length, own, len(own))  # A new attribute may hide one of the class.
        if hasattr(type(value), "__getattr__"):  # As in PyTorch's modules, which keep their parts in dicts.
            for part in own.values():
                if isinstance(part, dict) and part:
                    self._visit_namespace(part)

    def _visit_container(self, container: Any) -> None:
        if len(container) > _MOST_ITEMS:
            self.contents[id(container)] = partial(_has_length, container, len(container))
            return
        items = _items(container)
        self.contents[id(container)] = partial(_has_items, container, items)
        self._waiting.extend(items)

    def _visit_array(self, array: Any, library: ArrayLibrary) -> None:
        self.arrays.add(id(array))
        if library is not NUMPY:
            state = _state(array, library)
            self.contents[id(array)] = lambda: _state(array, library) == state
        elif array.nbytes <= _MOST_ARRAY_BYTES:
            data = array.tobytes()
            self.contents[id(array)] = lambda: array.tobytes() == data

    def _bind_attribute(self, owner: object, name: str) -> None:
        try:
            self._bind(owner, owner.__getattribute__, name)
        except (AttributeError, ValueError):  # It has no value yet.
            return

    def _bind(self, owner: object, read: Callable[[Any], object], name: object) -> None:
        value = read(name)
        self.bindings[id(owner), name] = _Binding(read, name, value)
        if library_of(value):
            self.arrays.add((id(owner), name))
        self._waiting.append(value)


def _state(array: Any, library: ArrayLibrary) -> tuple[int, bool]:
    """Of an array on a GPU, whose contents a warm call cannot wait for."""
    return library.writes(array), wanting_a_gradient({"array": array}) is not None


def _items(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _has_length(container: Any, length: int) -> bool:
    return len(container) == length


def _has_items(container: Any, old: list[object]) -> bool:
    items = _items(container)
    return len(items) == len(old) and (all(map(is_, items, old)) or all(map(_is_same, items, old)))


def _is_same(value: object, old: object) -> bool:
    return value is old or _is_equal(value, old)
