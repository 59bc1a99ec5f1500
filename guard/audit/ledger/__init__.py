"""Recomputes the store's state from the log, and holds each record to those before it."""

from guard.audit.ledger.check import LedgerCheck

__all__ = ["LedgerCheck"]
