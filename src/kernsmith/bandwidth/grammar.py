"""TransferBench's notation for transfers, and the expansion of its wildcards."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

from .transfers import (
    ABSENT_EXECUTORS,
    ABSENT_MEMORIES,
    EXECUTORS,
    MEMORIES,
    MOST_ENDS,
    MOST_TRANSFERS,
    MOST_WORKERS,
    Place,
    Transfer,
)

Census: TypeAlias = Callable[[str, bool], Sequence[int]]
"""The indices that * stands for, given a letter and whether it is an executor's."""
Choices: TypeAlias = list[Place]

_FLAGS = re.IGNORECASE | re.ASCII
_WORD = re.compile(r"(?:\[[^\][]*\]|[^\s()>:-])+")
_COMMENT = re.compile(r"#|//|^\s*;")
_INDEX = r"\d+|\*|\[[^\][]*\]"
_PLACE = re.compile(rf"(?:R(?P<rank>{_INDEX}))?(?P<letter>[A-Z])(?P<index>{_INDEX})?", _FLAGS)
_PART = re.compile(rf"([A-Z]?)(?:\.({_INDEX})([A-Z]?))?", _FLAGS)
_ITEM = re.compile(r"\s*(\d{1,9})\s*(?:\.\.\s*(\d{1,9})\s*)?", _FLAGS)
_SIZE = re.compile(r"(\d{1,18})(?:([KMG])(?:i?B)?)?", _FLAGS)
_LIKE_PLACES = re.compile(rf"(?:[A-Z](?:{_INDEX}))+N?(?:\.(?:{_INDEX}))?|N", _FLAGS)
_LOOSE_WORD = re.compile(r"(?:\[[^\][]*\]|[\w*.])+")


class _Word(NamedTuple):
    text: str
    column: int


def size_of(text: str) -> int:
    if not (match := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"{_quoted(text)} is not a size, such as 4096, 64K, 256M or 1G")
    nbytes = int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())
    if nbytes % 4:
        raise ValueError(f"the size {nbytes} is not a multiple of 4 bytes")
    return nbytes


class Line:
    """`origin` names it in errors."""

    def __init__(self, text: str, origin: str, census: Census) -> None:
        self._text, self._origin, self._census = _COMMENT.split(text, maxsplit=1)[0], origin, census
        self._words = [_Word(match[0], match.start() + 1) for match in _WORD.finditer(self._text)]
        self._next = 0
        self._transfers: list[Transfer] = []

    def test(self) -> list[Transfer]:
        """The transfers of a simple or advanced line. A comment or prose has none."""
        if not self._words or not re.fullmatch(r"\+?[0-9]+", self._words[0].text):
            if self._holds_transfer(self._text):
                raise self._fault(
                    self._words[0].column,
                    f"this looks like a test, but starts with {_quoted(self._words[0].text)} and not with "
                    "the number of transfers; # makes it a comment",
                )
            return []
        first = self._take("a count")
        count, advanced = self._number(first, "transfers", MOST_TRANSFERS), self._is_negative(first)
        if not count:
            raise self._fault(first.column, "a test needs at least one transfer; # makes it a comment")
        workers = None if advanced else self._workers("the number of sub-executors")
        for number in range(1, count + 1):
            self._entry(f"transfer {number} of {count}", workers)
        self._refuse_surplus(count)
        return self._transfers

    def triples(self) -> tuple[int, list[Transfer]]:
        """How many bare triples there are, and their transfers."""
        count = 0
        while self._next < len(self._words) or not count:
            count += 1
            self._entry(f"transfer {count}", 1)
        return count, self._transfers

    def _entry(self, name: str, workers: int | None) -> None:
        first = self._take(f"the source of {name}")
        sources = self._memories(first, "sources")
        executors = self._executors(self._take(f"the executor of {name}"))
        targets = self._memories(self._take(f"the destination of {name}"), "destinations")
        nbytes = 0
        if workers is None:
            workers = self._workers(f"the number of sub-executors of {name}")
            nbytes = self._size(self._take(f"the size of {name}"))
        if self._next < len(self._words) and re.fullmatch(r"\+[0-9]*", self._words[self._next].text):
            raise self._fault(
                self._words[self._next].column, "kernsmith does not measure round trips (+LAPS)"
            )
        fields = [*sources, *targets, executors]
        self._limit(first.column, len(self._transfers) + prod(map(len, fields)))
        for *ends, executor in product(*fields):
            reads, writes = tuple(ends[: len(sources)]), tuple(ends[len(sources) :])
            self._transfers.append(Transfer(reads, executor, writes, workers, nbytes))

    def _memories(self, word: _Word, role: str) -> list[Choices]:
        fields, position = list[Choices](), 0
        while position < len(word.text):
            match = self._place(word, position, "memory", [*MEMORIES, *ABSENT_MEMORIES, "N"])
            if match["letter"].upper() == "N":
                break
            if len(fields) == MOST_ENDS:
                raise self._fault(word.column + position, f"a transfer has at most {MOST_ENDS} {role}")
            fields.append(self._choices(word, match, False, [""]))
            position = match.end()
        return fields

    def _executors(self, word: _Word) -> Choices:
        match = self._place(word, 0, "executor", [*EXECUTORS, *ABSENT_EXECUTORS])
        column, rest = word.column + match.end(), word.text[match.end() :]
        if not (part := _PART.fullmatch(rest)):
            raise self._fault(column, f"a transfer has one executor, but {_quoted(rest)} follows {match[0]}")
        slot, index, last = (each.upper() for each in part.groups(""))
        if index == "*":
            raise self._fault(column, "kernsmith cannot choose among an executor's chiplets, engines or NICs")
        parts = [f"{slot}.{each}{last}" for each in self._indices(index, column)] if index else [slot]
        return self._choices(word, match, True, parts)

    def _place(self, word: _Word, position: int, role: str, letters: Sequence[str]) -> re.Match[str]:
        match = _PLACE.match(word.text, position)
        if not match or match["letter"].upper() not in letters:
            known = "G, M, C, P, H or N" if role == "memory" else "G, D or C"
            cause = f"{_quoted(word.text[position:])} is no {role}; write a letter ({known}) and an index"
            raise self._fault(word.column + position, cause)
        return match

    def _choices(self, word: _Word, match: re.Match[str], executes: bool, parts: Sequence[str]) -> Choices:
        letter, column, text = match["letter"].upper(), word.column + match.start(), match["index"]
        if not text:
            cause = f"{letter} needs an index, such as {letter}0, {letter}* or {letter}[0,2..3]"
            raise self._fault(word.column + match.end(), cause)
        ranks = [0] if match["rank"] in (None, "*") else self._indices(match["rank"], column + 1)
        if text != "*":
            indices: Sequence[int] = self._indices(text, word.column + match.start("index"))
        elif not (indices := self._census(letter, executes)):
            raise self._fault(
                column, f"{letter}* is {(ABSENT_EXECUTORS if executes else ABSENT_MEMORIES)[letter]}"
            )
        self._limit(column, len(ranks) * len(indices) * len(parts))
        where = self._where(column)
        return [
            Place(letter, index, rank, part, where) for rank, index, part in product(ranks, indices, parts)
        ]

    def _indices(self, text: str, column: int) -> list[int]:
        found: set[int] = set()
        for item in text.strip("[]").split(","):
            if not (match := _ITEM.fullmatch(item)):
                raise self._fault(column, f"{_quoted(item)} is neither an index nor a range such as 0..3")
            low, high = int(match[1]), int(match[2] or match[1])
            if match[2] and low >= high:
                raise self._fault(column, f"the range {low}..{high} must rise")
            self._limit(column, max(high - low + 1, len(found)))
            found.update(range(low, high + 1))
        return sorted(found)

    def _workers(self, name: str) -> int:
        word = self._take(name)
        if not re.fullmatch("[0-9]+", word.text):
            raise self._fault(word.column, f"expected {name}, not {_quoted(word.text)}")
        self._refuse_negative(word)
        return self._number(word, "sub-executors", MOST_WORKERS)

    def _size(self, word: _Word) -> int:
        self._refuse_negative(word)
        try:
            return size_of(word.text)
        except ValueError as error:
            raise self._fault(word.column, str(error)) from None

    def _number(self, word: _Word, unit: str, most: int) -> int:
        if len(word.text) > 18 or int(word.text) > most:
            raise self._fault(word.column, f"{_quoted(word.text)} is more than the limit of {most:,} {unit}")
        return int(word.text)

    def _is_negative(self, word: _Word) -> bool:
        """A dash between two words only separates them."""
        return re.search(r"(^|[\s(])-$", self._text[max(0, word.column - 3) : word.column - 1]) is not None

    def _refuse_negative(self, word: _Word) -> None:
        if self._is_negative(word):
            raise self._fault(word.column - 1, "only the number of transfers may be negative")

    def _refuse_surplus(self, count: int) -> None:
        """A remark may follow the last transfer, but nothing that was meant to be run."""
        if not (rest := self._words[self._next :]):
            return
        column, start = rest[0].column, [word.text for word in rest[:2]]
        if all(map(_SIZE.fullmatch, start)):
            cause = (
                "numbers follow the last transfer; only a negative count gives each its own, one pair each"
            )
            raise self._fault(column, cause)
        if all(map(_LIKE_PLACES.fullmatch, start)) or self._holds_transfer(self._text[column - 1 :]):
            raise self._fault(column, f"the count is {count}, but more transfers follow; # starts a comment")

    @staticmethod
    def _holds_transfer(text: str) -> bool:
        """Three places in a row, or two of three with a pair of arrows."""
        needed = 2 if len(re.findall("[>→]", text)) > 1 else 3
        likely = [bool(_LIKE_PLACES.fullmatch(word)) for word in _LOOSE_WORD.findall(text)]
        return any(sum(likely[i : i + 3]) >= needed for i in range(len(likely)))

    def _take(self, name: str) -> _Word:
        if self._next == len(self._words):
            raise self._fault(len(self._text.rstrip()) + 1, f"the line ends where {name} should be")
        self._next += 1
        return self._words[self._next - 1]

    def _limit(self, column: int, count: int) -> None:
        if count > MOST_TRANSFERS:
            raise self._fault(column, f"this expands to more than the limit of {MOST_TRANSFERS:,} transfers")

    def _where(self, column: int) -> str:
        return f"{self._origin}, column {column}"

    def _fault(self, column: int, cause: str) -> ValueError:
        return ValueError(f"{self._where(column)}: {cause}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
