"""The tasks' names. This module imports nothing heavy, so that the command line can offer them."""

from enum import StrEnum


class Task(StrEnum):
    """A test protocol that `evaluate --task` can run. Each has a module of its name in this package."""

    NEXT_ITEM = "next-item"
    NEXT_CLICK = "next-click"
    NEXT_BASKET = "next-basket"
    CART = "cart"
    RETURNS = "returns"
