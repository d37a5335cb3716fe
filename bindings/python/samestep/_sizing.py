"""What decides a batch's size, and the pools that its features are drawn from.

These only describe. The sampler checks their numbers, against each other and against its data.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from samestep import _native
from samestep._arguments import (
    Integers,
    flag,
    integer,
    integers,
    items,
    listed,
    natural,
    natural_or_none,
    naturals,
    owned,
    real,
    wrong_type,
)
from samestep._recipe import Recipe
from samestep.errors import InvalidInputError


@dataclass(frozen=True, eq=False, repr=False)
class Ramp(Recipe):
    """A batch size that changes with the samples seen, over all shards and epochs.

    Each key is a position in the run, with the size of the steps that begin there or later.

    >>> from samestep import Sampler
    >>> epoch = Sampler(1000, batch_size=Ramp({0: 4, 100: 8}), shards=5).epoch(0)
    >>> len(epoch[4].batch(0)), len(epoch[5].batch(0))
    (4, 8)
    """

    sizes: Mapping[int, int]

    def __post_init__(self) -> None:
        self._set(sizes=_sizes_by("position", self.sizes))

    def _to_native(self) -> _native.Sizing:
        return _native.Sizing.ramp(list(self.sizes.items()))


@dataclass(frozen=True, eq=False, repr=False)
class ByFeature(Recipe):
    """A batch size that follows a feature, which is drawn for each step.

    `sizes` has one for each entry of the feature's pool, or is a dict by the feature's value. The
    pool is number `of_feature` among the sampler's `pools`. Without any, the entries of `sizes`
    are drawn uniformly.

    >>> from samestep import Sampler
    >>> batch = Sampler(1000, batch_size=ByFeature({2: 24, 4: 12, 8: 6})).epoch(0)[0].batch(0)
    >>> views = int(batch.features[0])
    >>> views * len(batch)
    48
    """

    sizes: Integers | Mapping[int, int]
    _: KW_ONLY
    of_feature: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.sizes, Mapping):
            self._set(sizes=_sizes_by("feature value", self.sizes))
        else:
            self._set(sizes=tuple(naturals("sizes", self.sizes).tolist()))
        self._set(of_feature=natural("of_feature", self.of_feature))

    def _to_native(self) -> _native.Sizing:
        if isinstance(self.sizes, Mapping):
            return _native.Sizing.by_feature_map(list(self.sizes.items()), self.of_feature)
        return _native.Sizing.by_feature(listed("sizes", self.sizes), self.of_feature)


@dataclass(frozen=True, eq=False, repr=False)
class Tokens(Recipe):
    """Batches of at most `budget` tokens, given each sample's length by its index.

    The budget counts the sum of the lengths, or if `padded` the samples times the longest. Batches
    keep close to the sampler's order, so they are a fair draw and new in each epoch.

    `sort_epochs` sorts each whole epoch by length instead, as Rust's `packed_budget` and
    `padded_budget` do. It takes no files, mixture or `max_samples`.

    >>> from samestep import Sampler
    >>> lengths = [700, 120, 90, 650, 100]
    >>> epoch = Sampler(5, batch_size=Tokens(lengths, 800)).epoch(0)
    >>> all(sum(lengths[sample] for sample in step.batch(0)) <= 800 for step in epoch)
    True
    """

    lengths: Integers
    budget: int
    _: KW_ONLY
    padded: bool = False
    max_samples: int | None = None
    sort_epochs: bool = False

    def __post_init__(self) -> None:
        self._set(
            lengths=owned("lengths", self.lengths),
            budget=natural("budget", self.budget),
            padded=flag("padded", self.padded),
            max_samples=natural_or_none("max_samples", self.max_samples),
            sort_epochs=flag("sort_epochs", self.sort_epochs),
        )

    def _to_native(self) -> _native.Sizing:
        lengths = integers("lengths", self.lengths)
        return _native.Sizing.tokens(
            lengths, self.budget, self.padded, self.sort_epochs, self.max_samples
        )


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Recipe):
    """What one feature of a batch is drawn from, such as its resolution or its number of views.

    `values` is a list of them, or a number `n` for `range(n)`. Without `weights`, all are as
    likely.

    >>> from samestep import Sampler
    >>> pools = [Pool(5), Pool([2, 4, 8], weights=[0.6, 0.3, 0.1])]
    >>> aspect, views = Sampler(1000, batch_size=4, pools=pools).epoch(0)[0].batch(0).features
    >>> aspect in range(5) and views in (2, 4, 8)
    True
    """

    values: int | Integers
    _: KW_ONLY
    weights: Iterable[float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.values, Iterable):
            values = tuple(naturals("values", self.values).tolist())
            entries = len(values)
            self._set(values=values)
        else:
            entries = integer("values", self.values, low=0)
            self._set(values=entries)

        if self.weights is not None:
            weights = tuple(real("a weight", weight) for weight in listed("weights", self.weights))
            if len(weights) != entries:
                raise InvalidInputError(f"the pool has {len(weights)} weights for {entries} values")
            self._set(weights=weights)

    def _to_native(self) -> _native.Pool:
        weights = None if self.weights is None else list(self.weights)
        if isinstance(self.values, int):
            return _native.Pool(self.values, weights, None)
        values = listed("values", self.values)
        return _native.Pool(len(values), weights, values)


BatchSize: TypeAlias = int | Ramp | ByFeature | Tokens


def native_sizing(batch_size: BatchSize) -> _native.Sizing:
    if isinstance(batch_size, Ramp | ByFeature | Tokens):
        return batch_size._to_native()
    if not hasattr(batch_size, "__index__"):
        raise wrong_type("batch_size", batch_size, "an integer, a Ramp, ByFeature or Tokens")
    return _native.Sizing.fixed(natural("batch_size", batch_size))


def _sizes_by(what: str, given: object) -> dict[int, int]:
    sizes = {}
    for key, size in items("sizes", given):
        sizes[integer(f"a {what}", key, low=0)] = natural(f"the size for the {what} {key}", size)
    return sizes
