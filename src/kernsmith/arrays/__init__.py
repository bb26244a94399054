"""ks.Array, and the arrays of other libraries."""

from .array import Array
from .creation import asarray, empty
from .host import Host, Mirror
from .kind import Kind
from .registry import kind_of, layout_of

__all__ = ["Array", "Host", "Kind", "Mirror", "asarray", "empty", "kind_of", "layout_of"]
