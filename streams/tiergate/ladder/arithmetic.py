"""Which numbers follow from others by counting, adding and subtracting.

A long result has so many sums that nearly any number is one of them. So a sum counts only where
few of the numbers around it could be reached in the same way, and chance is a poor explanation.
Amounts are held in hundredths.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

from msgspec import json

from tiergate.core.events import UNREADABLE

# Of the numbers near a sum, at most this share may be sums of the same kind.
MOST_CHANCE = 0.03
# These bound the work: amounts that are paired, and those of which any selection is added.
MOST_PAIRED = 120
MOST_SELECTED = 8
MOST_LISTS = 200
# Anything longer is an id, or more exact than money is.
_AMOUNT = re.compile(r"[$¥€£]?((?:[1-9]\d{0,6}|0|(?=\.))(?:\.\d\d?)?)")
_QUANTITY = re.compile(r"(?i)quantity|qty|count|数量")
_NO_AMOUNT = re.compile(r"(?i)id$|zip|code|phone|number|four|year")


class Workings:
    """What can be worked out from tools' results, as JSON, and from the other numbers given."""

    def __init__(self, results: Iterable[str], others: Iterable[str]) -> None:
        values = []
        for result in results:
            with suppress(*UNREADABLE):
                values.append(json.decode(result))
        self._counts: set[int] = set()
        # The amounts that one field has in one list, such as the prices of an order's items.
        self._columns: list[list[int]] = []
        self._by_field: dict[str, list[int]] = defaultdict(list)
        for members in islice(_lists_in(values), MOST_LISTS):
            self._read(members)
        for record in _records_in(values):
            for name, amount in _amounts_of(record).items():
                self._by_field[name].append(amount)
        self._others = _amounts(others)

    def gives(self, number: str, stated: Sequence[str], may_be_a_count: bool) -> bool:
        """`stated` are the answer's other numbers, which are the likeliest to be the terms."""
        if (wanted := _hundredths(number)) is None:
            return False
        if may_be_a_count and wanted / 100 in self._counts:
            return True
        terms = _amounts(stated)[-MOST_SELECTED:]
        if len(terms) <= 3 and wanted in _pairs(terms) | _products(terms):
            return True
        return any(_stands_out(wanted, sums) for sums in self._kinds_of_sum(terms))

    def _kinds_of_sum(self, terms: list[int]) -> Iterator[set[int]]:
        columns, fields = self._columns, list(self._by_field.values())
        totals = {sum(each) for each in (*columns, *fields)}
        yield totals
        yield _pairs(terms) | _products(terms) | {sum(terms)}
        yield _selections(terms, signs=(1, -1))
        yield {each for column in columns for each in _selections(column)}
        every = [*(each for field in fields for each in field), *totals, *self._others]
        yield {abs(term + sign * each) for term in terms for each in every for sign in (1, -1)}
        yield {each for field in fields for each in _pairs(field) | _selections(field)}
        yield _pairs(list(dict.fromkeys(every)))

    def _read(self, members: list[Any]) -> None:
        records = [each for each in members if isinstance(each, dict)]
        self._counts.add(len(members))
        states = Counter(
            (name, value)
            for record in records
            for name, value in record.items()
            if isinstance(value, bool | str)
        )
        self._counts.update(states.values())
        columns: dict[object, list[int]] = defaultdict(list)
        for amounts in map(_amounts_of, records):
            quantity = next((n for name, n in amounts.items() if _QUANTITY.search(name)), None)
            for name, amount in amounts.items():
                columns[name].append(amount)
                if quantity and not _QUANTITY.search(name):
                    columns[name, "times the quantity"].append(amount * quantity // 100)
        self._counts.update(sum(c) // 100 for n, c in columns.items() if _QUANTITY.match(str(n)))
        bare = _amounts(each for each in members if type(each) in (int, float))
        self._columns += filter(None, [*columns.values(), bare])


def _stands_out(wanted: int, sums: Collection[int]) -> bool:
    if wanted not in sums:
        return False
    # A whole number is compared with whole numbers.
    step = 100 if wanted % 100 == 0 else 1
    reach = max(wanted // 5, 10 * step)
    near = sum(abs(each - wanted) <= reach and each % step == 0 for each in sums) - 1
    return near <= MOST_CHANCE * 2 * reach / step


def _pairs(amounts: Sequence[int]) -> set[int]:
    if len(amounts) > MOST_PAIRED:
        return set()
    return {each for a, b in combinations(amounts, 2) for each in (a + b, abs(a - b))}


def _products(amounts: Sequence[int]) -> set[int]:
    """The products of a price and a quantity."""
    pairs = (sorted(pair) for pair in combinations(amounts, 2))
    return {a * b // 100 for a, b in pairs if a % 100 == 0 or b % 100 == 0}


def _selections(amounts: Sequence[int], signs: tuple[int, ...] = (1,)) -> set[int]:
    sums = {0}
    for amount in amounts if len(amounts) <= MOST_SELECTED else ():
        sums |= {each + sign * amount for each in sums for sign in signs}
    return set(map(abs, sums)) - {0}


def _hundredths(value: object) -> int | None:
    text = f"{abs(value):.2f}" if isinstance(value, float) else str(value).removeprefix("-")
    found = _AMOUNT.fullmatch(text)
    return round(float(found[1]) * 100) if found else None


def _amounts(values: Iterable[object]) -> list[int]:
    return list(filter(None, map(_hundredths, values)))


def _amounts_of(record: dict[str, Any]) -> dict[str, int]:
    return {
        name: amount
        for name, value in record.items()
        if type(value) in (int, float, str)
        and not _NO_AMOUNT.search(name)
        and (amount := _hundredths(value))
    }


def _containers_in(values: list[Any]) -> Iterator[Any]:
    """Outermost first, and without recursion, since a result may be nested to any depth."""
    found: list[Any] = [values]
    for each in found:
        inner = each.values() if isinstance(each, dict) else each
        found += [value for value in inner if isinstance(value, dict | list)]
        yield each


def _records_in(values: list[Any]) -> Iterator[dict[str, Any]]:
    return (each for each in _containers_in(values) if isinstance(each, dict))


def _lists_in(values: list[Any]) -> Iterator[list[Any]]:
    """Arrays, and objects that hold records under their ids."""
    for each in _containers_in(values):
        if isinstance(each, list):
            yield each
        elif all(isinstance(value, dict) for value in each.values()):
            yield list(each.values())
