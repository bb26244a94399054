"""From a call to its launches: choose configs, compile, cache, bind and run."""

from .dispatch import PLAIN_CALLS, operation
from .operation import Call, Operation
from .plan import Plan, plan
from .schedule import Schedule

__all__ = ["PLAIN_CALLS", "Call", "Operation", "Plan", "Schedule", "operation", "plan"]
