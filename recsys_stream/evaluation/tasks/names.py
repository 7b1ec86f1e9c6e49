"""The tasks' names. This module imports nothing heavy, so that the command line can offer them."""

from enum import StrEnum


class Task(StrEnum):
    NEXT_ITEM = "next-item"
    NEXT_CLICK = "next-click"
    NEXT_BASKET = "next-basket"
    CART = "cart"
    RETURNS = "returns"
