"""Inert classes that take the place of whatever code a pickle names, so that none of it runs."""

import pickletools
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import OrderedDict
from typing import IO, Any, ClassVar


class StandIn(list[Any]):
    """An object that was not made. It is a list because torch's unpickler appends only to those."""

    name: ClassVar[str]
    """The class or function that the file asked for."""
    state: Any = None

    def __init__(self, *_arguments: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __hash__(self) -> int:  # type: ignore[override]  # a path or an enum may be a dict's key
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other


class _DictStandIn(StandIn):
    """For a subclass of dict: torch's unpickler sets items only in the standard ones."""

    def __new__(cls, *_arguments: Any) -> Any:
        return OrderedDict()


def stood_in_for(value: Any) -> str | None:
    """The name of the code behind a stand-in, whether the file called it or only named it."""
    kind = value if isinstance(value, type) else type(value)
    return kind.name if issubclass(kind, StandIn) else None


def stand_ins(pickle: IO[bytes]) -> dict[str, type[StandIn]]:
    """One for each name in the stream's next pickle, whose opcodes are listed and never run."""
    kinds: dict[str, type[StandIn]] = {}
    # The unpickler's stack, with each object reduced to the name that made it.
    stack: list[str | None] = []
    marks: list[int] = []
    memo: dict[Any, str | None] = {}
    for opcode, argument, _ in pickletools.genops(pickle):
        if opcode.name == "GLOBAL":
            name = _full_name(*str(argument).split(" ", 1))
            kinds.setdefault(name, StandIn)
            stack.append(name)
        elif opcode.name == "MARK":
            marks.append(len(stack))
        elif opcode.name.endswith("PUT"):
            memo[argument] = stack[-1]
        elif opcode.name.endswith("GET"):
            stack.append(memo.get(argument))
        else:
            before = opcode.stack_before
            if pickletools.markobject in before:
                start = marks.pop() - before.index(pickletools.markobject)
            else:
                start = len(stack) - len(before)
            keeps = opcode.name in ("NEWOBJ", "REDUCE", "BUILD", "SETITEM", "SETITEMS")
            maker = stack[start] if keeps else None
            if maker and opcode.name.startswith("SETITEM"):
                kinds[maker] = _DictStandIn
            stack[start:] = [maker] * len(opcode.stack_after)
    return {name: type("StandIn", (kind,), {"name": name}) for name, kind in kinds.items()}


def _full_name(module: str, name: str) -> str:
    """torch.save writes protocol 2, which spells the standard library as Python 2 did."""
    return ".".join(NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name)))
