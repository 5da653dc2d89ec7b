"""What a user's baseline keeps in ordinary attributes, which neither a state dict nor a CUDA graph knows about."""

import io
import pickle
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypedDict, override

import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import nn

from rlnlp.training.checkpoints import is_storable

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class SavedState(TypedDict):
    """The attributes that have changed since the module was made."""

    values: dict[str, Any]
    lost: list[str]  # those that a checkpoint cannot hold


class PythonState:
    """The attributes of a module and of its parts, under dotted names."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._initial = self._copies()

    def changed(self) -> list[str]:
        return self._changed_since(self._initial)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Undo what happens to the attributes meanwhile."""
        before = self._copies()
        try:
            yield
        finally:
            for name in self._changed_since(before):
                if name not in before:
                    delattr(*self._place(name))
                elif before[name].is_complete:
                    setattr(*self._place(name), before[name].value())

    def save(self) -> SavedState:
        saved = SavedState(values={}, lost=[])
        for name in self.changed():
            owner, attribute = self._place(name)
            if type(owner).get_extra_state is not nn.Module.get_extra_state:
                continue  # it puts what it needs into the state dict
            value = getattr(owner, attribute)
            value = list(value) if isinstance(value, deque) else value
            if is_storable(value):
                saved["values"][name] = value
            else:
                saved["lost"].append(name)
        return saved

    def load(self, values: dict[str, Any], device: torch.device) -> None:
        for name, value in move_data_to_device(values, device).items():
            current = getattr(*self._place(name), None)
            setattr(*self._place(name), deque(value, current.maxlen) if isinstance(current, deque) else value)

    def _place(self, name: str) -> tuple[nn.Module, str]:
        owner, _, attribute = name.rpartition(".")
        return self._module.get_submodule(owner), attribute

    def _copies(self) -> dict[str, "_Copy"]:
        return {
            f"{path}.{name}".lstrip("."): _Copy(value)
            for path, part in self._module.named_modules()
            if not type(part).__module__.startswith("torch.")
            for name, value in vars(part).items()
            if name not in _MODULE_INTERNALS
        }

    def _changed_since(self, earlier: dict[str, "_Copy"]) -> list[str]:
        return [name for name, now in self._copies().items() if name not in earlier or now.data != earlier[name].data]


class _Copy:
    """A value as bytes, so that any two can be compared. Modules, parameters and functions in it stay themselves."""

    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        pickler = _Pickler(file)
        self._shared = pickler.shared = {}
        try:
            pickler.dump(value)
            self.data, self.is_complete = file.getvalue(), True
        except (pickle.PickleError, TypeError, AttributeError):  # an open file, a lock or an iterator
            self.data, self.is_complete = repr(value).encode(), False

    def value(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self.data))
        unpickler.shared = self._shared
        return unpickler.load()


class _Pickler(pickle.Pickler):
    shared: dict[int, Any]

    @override
    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, nn.Module | nn.Parameter | FunctionType):
            return None
        self.shared[id(value)] = value
        return id(value)


class _Unpickler(pickle.Unpickler):
    shared: dict[int, Any]

    @override
    def persistent_load(self, number: int) -> Any:
        return self.shared[number]
