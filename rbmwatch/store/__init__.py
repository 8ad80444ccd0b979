"""The state folder."""

from rbmwatch.store.database import damaged, ownership
from rbmwatch.store.store import Store

__all__ = ["Store", "damaged", "ownership"]
