"""Pointers and indices that are chosen on the device."""

from .indices import Index, Int, Truth
from .listing import current
from .memory import Memory


def choose_memory(truth: Truth, yes: Memory, no: Memory) -> Memory:
    """Of two plain pointers of one type."""
    if isinstance(truth, bool):
        return yes if truth else no
    name = current().define(yes.type, f"{truth} ? {yes.name} : {no.name}", "chosen")
    return Memory(name, yes.dtype, yes.space, yes.constant)


def index_at(table: Memory, position: Index) -> Index:
    """An element of a table of integers."""
    return Int(current().define("index", str(table[position]), "listed"))
