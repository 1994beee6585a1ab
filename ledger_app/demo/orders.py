"""The shop's own book of orders, which knows a trace id for each and nothing of the ledger."""

from random import Random
from typing import NamedTuple, TextIO

_COUNTRIES = ("DE", "FR", "GB", "NL", "PL")


class Order(NamedTuple):
    trace_id: str
    order_id: int
    customer: str
    country: str
    total: int


class Orders:
    def __init__(self, csv: TextIO) -> None:
        self._csv, self._chance, self._last_id = csv, Random(11), 2000
        print(*Order._fields, sep=",", file=csv)

    def place(self) -> Order:
        chance = self._chance
        self._last_id += 1
        customer = chance.randint(100, 999)
        order = Order(
            chance.randbytes(16).hex(),
            self._last_id,
            f"customer-{customer}",
            _COUNTRIES[customer % len(_COUNTRIES)],
            chance.randint(101, 900),
        )
        print(*order, sep=",", file=self._csv)
        return order
