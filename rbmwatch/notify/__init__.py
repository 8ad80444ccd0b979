"""Delivering alerts and states to where people and programs read them.

    alert ─ outbox ─ muting ─ gathering ─ courier ─ notifier

A `Notifier` knows one kind of destination, and makes one attempt. Its `Courier` keeps the order and tries again.
The `Dispatcher` joins the stages.
"""
