"""From a call to its launches: choose configs, compile, cache, bind and run."""

from .dispatch import forget_bindings, operation
from .operation import Call, Operation, Recall
from .plan import Plan, plan
from .scalars import per_item
from .schedule import Schedule

__all__ = [
    "Call",
    "Operation",
    "Plan",
    "Recall",
    "Schedule",
    "forget_bindings",
    "operation",
    "per_item",
    "plan",
]
