"""Recording a function's tensor operations, to replay them without its Python code."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from genens.inference.program import Params


class Tape(TorchDispatchMode):
    """The operations that lead from a function's inputs to its outputs. All else is a constant.

    The function must not branch on a tensor's value. ``make_fx`` does the same, but takes longer to
    record than a whole fit takes.
    """

    def __init__(self, function: Callable[[Params], Params], example: Params) -> None:
        super().__init__()
        example = {name: value.detach() for name, value in example.items()}
        # Holding the tensors keeps their ids from being used again.
        self._tensors = list(example.values())
        self._steps: list[tuple[Any, list[Any], dict[str, Any]]] = []
        self._slots = {id(value): _Slot(at) for at, value in enumerate(self._tensors)}
        with self:
            outputs = function(example)
        self._outputs = {name: self._refer(value) for name, value in outputs.items()}
        del self._tensors

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def _refer(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._refer(part) for part in value]
        return self._slots.get(id(value), value)

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, given = op(*args, **(kwargs or {})), self._refer(args)
        if any(isinstance(part, _Slot) for one in given for part in _listed(one)):
            self._steps.append((op, given, kwargs or {}))
            for value in _listed(result):
                self._slots[id(value)] = _Slot(len(self._tensors))
                self._tensors.append(value)
        return result

    def __call__(self, inputs: Params) -> Params:
        values = list(inputs.values())

        def look_up(one: Any) -> Any:
            if type(one) is list:
                return [look_up(part) for part in one]
            return values[one] if type(one) is _Slot else one

        for op, args, kwargs in self._steps:
            values += _listed(op(*map(look_up, args), **kwargs))
        return {name: look_up(output) for name, output in self._outputs.items()}


class _Slot(int):
    """The position of a tensor among the inputs and the results so far."""


def _listed(value: Any) -> list[Tensor]:
    return list(value) if isinstance(value, list | tuple) else [value]
