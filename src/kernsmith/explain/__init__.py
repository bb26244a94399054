"""Seeing inside a plan: what it runs and why, where its time goes, and a reproducer that stands alone."""

from .plan import Plan, plan

__all__ = ["Plan", "plan"]
