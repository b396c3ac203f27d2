"""A call of Kiln's as one node of PyTorch's graph. Kiln records its own graph, and the node pulls through that."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .. import _core
from .._arrays import as_torch
from .._errors import Error
from .._host import lua

Path = tuple[Any, ...]


def map_tensors(value: Any, replace: Callable[[torch.Tensor, Path], Any], path: Path = ()) -> Any:
    """Copies lists, tuples and dicts with each tensor replaced. A path counts from 1, as Lua does."""
    if isinstance(value, torch.Tensor):
        return replace(value, path)
    if isinstance(value, dict):
        return {key: map_tensors(item, replace, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_tensors(item, replace, (*path, index)) for index, item in enumerate(value, 1)]
        return items if isinstance(value, list) else tuple(items)
    return value


def tensors_in(value: Any) -> dict[Path, torch.Tensor]:
    found: dict[Path, torch.Tensor] = {}
    map_tensors(value, lambda tensor, path: found.setdefault(path, tensor))
    return found


def version_of(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _is_same_view(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.data_ptr(), a.dtype, a.shape, a.stride()) == (b.data_ptr(), b.dtype, b.shape, b.stride())


class Tape:
    """One recorded call. It holds only detached tensors, so that it is in no cycle with its node."""

    def __init__(self, function: Any, arguments: Sequence[Any], is_tracked: Sequence[bool]) -> None:
        """`is_tracked` has an item for each tensor among the arguments."""
        detached = map_tensors(arguments, lambda tensor, _: tensor.detach())
        inputs = tensors_in(detached)
        self._pull, paths, computed, written, returned, *results = _core.call_for(
            as_torch, lua("record"), function, list(inputs), list(is_tracked), *detached
        )
        self.inputs = list(inputs.values())
        self.computed = [position - 1 for position in computed]
        self.written = [position - 1 for position in written]
        self.returned = {tuple(path): position - 1 for path, position in returned}
        self.results: Any = results
        found = tensors_in(results)
        try:
            self.outputs = {tuple(path): found[tuple(path)] for path in paths}
        except KeyError:
            raise Error(f"{function.__name__}: a result that has a gradient cannot be a torch tensor") from None
        self.in_place = {
            path: index
            for path, output in self.outputs.items()
            for index in self.written
            if is_tracked[index] and path not in self.returned and _is_same_view(output, self.inputs[index])
        }
        self.watch()

    def watch(self) -> None:
        self._versions = [version_of(tensor) for tensor in (*self.inputs, *self.outputs.values())]

    def pull(self, gradients: Sequence[torch.Tensor | None]) -> list[torch.Tensor | None]:
        """From the gradients of the outputs and then of the computed arguments, those of the tracked arguments."""
        watched = zip((*self.inputs, *self.outputs.values()), self._versions, strict=True)
        changed = [position for position, (tensor, version) in enumerate(watched, 1) if version_of(tensor) != version]
        given = [False if each is None else each.detach().resolve_conj().resolve_neg() for each in gradients]
        return [None if each is False else each for each in _core.call_for(as_torch, self._pull, given, changed)]


def _as_output(output: torch.Tensor, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """PyTorch guards against writes to a view of an argument only if it has seen the view made."""
    for tensor in tensors:
        if output.untyped_storage() is tensor.untyped_storage() and output.dtype == tensor.dtype:
            return tensor.as_strided(output.shape, output.stride(), output.storage_offset())
    return output.detach()


class KilnCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tape: Tape, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        computed = [tensors[index] for index in tape.computed]
        ctx.tape, ctx.is_tracked = tape, [tensor.requires_grad for tensor in tensors]
        changed = {path: tensors[index] for path, index in tape.in_place.items()}
        ctx.mark_dirty(*computed, *changed.values())
        ctx.set_materialize_grads(False)
        outputs = (changed[path] if path in changed else _as_output(x, tensors) for path, x in tape.outputs.items())
        return (*outputs, *computed)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        tape = ctx.tape
        if tape is None:
            raise Error("the graph was freed by an earlier backward; pass retain_graph=True to that one")
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = None
        found = iter(tape.pull(gradients))
        return (None, *(next(found) if is_tracked else None for is_tracked in ctx.is_tracked))


class Overwritten(torch.autograd.Function):
    """Takes the place of a history that no longer explains its tensor's values."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, writer: str) -> torch.Tensor:
        ctx.mark_dirty(tensor)
        ctx.writer = writer
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> None:
        raise Error(f"{ctx.writer} wrote to a tensor in place, so its gradient is unknown; if it only reads, use const")


def record(function: Any, arguments: Sequence[Any]) -> Any:
    """Calls a function of Kiln's, and joins its results to PyTorch's graph."""
    tensors = list(tensors_in(arguments).values())
    if not any(tensor.requires_grad for tensor in tensors):
        raise Error(f"{function.__name__}: a tensor that requires gradients must be in a list, a tuple or a dict")
    tape = Tape(function, arguments, [tensor.requires_grad for tensor in tensors])
    joined: dict[Path, torch.Tensor] = {}
    if tape.outputs or tape.computed:
        joined = dict(zip(tape.outputs, KilnCall.apply(tape, *tensors), strict=False))
    for index in tape.written:
        if tensors[index].grad_fn and index not in (*tape.computed, *tape.in_place.values()):
            Overwritten.apply(tensors[index], function.__name__)
    tape.watch()
    joined |= {path: tensors[index] for path, index in tape.returned.items()}
    results = map_tensors(tape.results, lambda tensor, path: joined.get(path, tensor))
    tape.results = None
    return tuple(results) if len(results) > 1 else results[0] if results else None
