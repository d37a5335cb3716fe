"""Adds one list of tensors for each shard, with the same bits whichever ranks hold the shards.

The brackets are replica-group's, and depend on the number of shards alone. A rank adds two subtrees
as soon as it holds both, in place, and is left with a few. For 8 shards on 3 ranks:

    rank 0: 0..2        rank 1: 2..4, 4..5        rank 2: 5..6, 6..8

The ranks then finish the tree a piece at a time. A piece is cut into a slice for each rank. That
rank gets its slice of every subtree, adds them, and gives the result to all. With one subtree on
each rank this moves as many bytes as an all-reduce, whose own order depends on the rank count.

A shard may lack a tensor, as when it does not use a parameter. Where a value has to be sent in its
place it is -0.0, the one number whose addition changes no other: 0.0 would turn -0.0 into 0.0.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist

from samestep import Grouping, _native
from samestep._arguments import integer
from samestep.errors import InvalidInputError
from samestep.torch._group import Group, told

# Free: the most shards. Every rank lists the whole tree.
MAX_SHARDS = 1 << 16

# Free: the bytes of one piece. The exchange needs three or four times as much memory.
PIECE_BYTES = 1 << 25

Subtree = tuple[int, int]  # The shards from the first number up to the second.
Values = list[torch.Tensor | None]


class Slot(NamedTuple):
    """What every shard's tensor at one index of the list is like."""

    numel: int
    dtype: torch.dtype
    device: torch.device


def shard_count(shards: object) -> int:
    return integer("shards", shards, 1, MAX_SHARDS)


def own_shards(group: Group, shards: int) -> range:
    """The run of shards that this rank holds."""
    return Grouping.strided(group.size).shards_of(group.rank, shards)


class Tree:
    """A sum under way. It owns the tensors that it is given, and adds into them."""

    def __init__(self, shards: int) -> None:
        self.shards = shards
        self.held: dict[Subtree, Values] = {}

    def push(self, shard: int, values: Values) -> None:
        """Takes one shard's flat tensors. The shards may come in any order."""
        siblings = _siblings(self.shards)
        subtree = (shard, shard + 1)
        while (sibling := siblings.get(subtree)) in self.held:
            other = self.held.pop(sibling)
            values = _add(other, values) if sibling < subtree else _add(values, other)
            subtree = (min(sibling[0], subtree[0]), max(sibling[1], subtree[1]))
        self.held[subtree] = values

    def subtrees(self) -> list[Subtree]:
        """What this rank holds. The other ranks need to know it before the exchange."""
        return sorted(self.held)

    def total(self) -> Values:
        """The sum of what this rank holds, which must be something."""
        return _finish(self.held, _additions_above(self.held, self.shards))

    def exchange(
        self, group: Group, subtrees: Sequence[Sequence[Sequence[int]]], slots: dict[int, Slot]
    ) -> dict[int, torch.Tensor]:
        """The flat sum over all ranks at each index of `slots`, given every rank's `subtrees`."""
        if group.size == 1:
            total = self.total() if slots else []
            return {index: _present(total[index], slot) for index, slot in slots.items()}

        holdings = [[(start, end) for start, end in listed] for listed in subtrees]
        additions = _additions_above((each for held in holdings for each in held), self.shards)
        mine = [self.held.pop(subtree) for subtree in holdings[group.rank]]
        # The sums overwrite the first subtree's tensors, so that they take no more memory.
        first = mine[0] if mine else None
        sums = {index: _present(first and first[index], slot) for index, slot in slots.items()}

        for piece in _pieces(slots):
            summed = _sum_piece(group, piece, mine, holdings, additions, slots[piece[0].index])
            for span, part in zip(piece, _cut(summed, piece), strict=True):
                sums[span.index][span.start : span.end].copy_(part)
        return sums


def blank(numel: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """What stands for a tensor that a shard lacks."""
    return torch.zeros(numel, dtype=dtype, device=device).neg_()


def send_slices(
    group: Group, sent: torch.Tensor, width: int, senders: list[int]
) -> Sequence[torch.Tensor]:
    """This rank's slice from each of `senders`, who give `width` elements for every rank."""
    if group.size == 1:
        return [sent]
    received = sent.new_empty(len(senders) * width)
    coming = [0] * group.size
    for rank in senders:
        coming[rank] = width
    dist.all_to_all_single(
        _bytes(received),
        _bytes(sent),
        output_split_sizes=coming,
        input_split_sizes=[coming[group.rank]] * group.size,
        group=group.transport(sent.device),
    )
    return received.view(len(senders), width).unbind()


class _Span(NamedTuple):
    """Consecutive elements of the tensors at one index."""

    index: int  # type: ignore[assignment]
    start: int
    end: int


def _pieces(slots: dict[int, Slot]) -> Iterator[list[_Span]]:
    """Cuts the tensors of each type and device, end to end, into pieces of bounded size."""
    kinds: dict[tuple[torch.dtype, torch.device], list[int]] = {}
    for index, slot in slots.items():
        kinds.setdefault((slot.dtype, slot.device), []).append(index)

    for (dtype, _), indices in kinds.items():
        capacity = PIECE_BYTES // dtype.itemsize
        piece: list[_Span] = []
        room = capacity
        for index in indices:
            start = 0
            while start < slots[index].numel:
                end = min(slots[index].numel, start + room)
                piece.append(_Span(index, start, end))
                room -= end - start
                start = end
                if room == 0:
                    yield piece
                    piece = []
                    room = capacity
        if piece:
            yield piece


def _cut(flat: torch.Tensor, piece: list[_Span]) -> Sequence[torch.Tensor]:
    lengths = [span.end - span.start for span in piece]
    return torch.split(flat[: sum(lengths)], lengths)


def _sum_piece(
    group: Group,
    piece: list[_Span],
    mine: list[Values],
    holdings: list[list[Subtree]],
    additions: list[tuple[int, int, int]],
    kind: Slot,
) -> torch.Tensor:
    numel = sum(span.end - span.start for span in piece)
    width = -(-numel // group.size)
    buffer = torch.empty(group.size * width, dtype=kind.dtype, device=kind.device)
    buffer[numel:] = 0

    # In each turn, every rank that has one more subtree sends it.
    slices: dict[Subtree, Values] = {}
    for turn in range(max(len(held) for held in holdings)):
        is_sending = turn < len(mine)
        if is_sending:
            for span, part in zip(piece, _cut(buffer, piece), strict=True):
                value = mine[turn][span.index]
                if value is None:
                    part.zero_().neg_()
                else:
                    part.copy_(value[span.start : span.end])

        senders = [rank for rank, held in enumerate(holdings) if turn < len(held)]
        rows = send_slices(group, buffer if is_sending else buffer[:0], width, senders)
        for rank, row in zip(senders, rows, strict=True):
            slices[holdings[rank][turn]] = [row]

    summed = _present(_finish(slices, additions)[0], kind._replace(numel=width))
    transport = group.transport(kind.device)
    dist.all_gather(list(torch.split(_bytes(buffer), width)), _bytes(summed), group=transport)
    return buffer


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A row of bytes for each element, since the backends do not carry every type."""
    return tensor.view(torch.uint8).view(tensor.numel(), tensor.itemsize)


def _present(value: object, slot: Slot) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else blank(*slot)


def _add(left: Values, right: Values) -> Values:
    for index, value in enumerate(right):
        if (total := left[index]) is None:
            left[index] = value
        elif value is not None:
            total.add_(value)
    return left


def _finish(held: dict[Subtree, Values], additions: list[tuple[int, int, int]]) -> Values:
    """Adds up to the root. A subtree with no sibling moves up as it is."""
    for start, middle, end in additions:
        left = held.pop((start, middle), None)
        right = held.pop((middle, end), None)
        held[start, end] = _add(left, right) if left and right else left or right or []
    return held.popitem()[1]


def _additions_above(subtrees: Iterable[Subtree], shards: int) -> list[tuple[int, int, int]]:
    """The additions that lead from the subtrees to the root, each after those of its halves."""
    reached: set[Subtree] = set()
    for subtree in subtrees:
        if subtree in reached:
            raise told(InvalidInputError(f"two ranks hold shard {subtree[0]}"))
        reached.add(subtree)

    needed = []
    for start, middle, end in _additions(shards):
        if (start, middle) in reached or (middle, end) in reached:
            if (start, end) in reached:
                message = f"two ranks hold one of the shards from {start} to {end - 1}"
                raise told(InvalidInputError(message))
            reached.add((start, end))
            needed.append((start, middle, end))
    return needed


@functools.lru_cache(maxsize=4)
def _additions(shards: int) -> list[tuple[int, int, int]]:
    return _native.tree_additions(shards)


@functools.lru_cache(maxsize=4)
def _siblings(shards: int) -> dict[Subtree, Subtree]:
    siblings = {}
    for start, middle, end in _additions(shards):
        siblings[start, middle] = (middle, end)
        siblings[middle, end] = (start, middle)
    return siblings
