"""One layer's attention, for a batch of streams that advance together.

The KV cache is int8, with a quantisation step for each token and head. The visible blocks lie
side by side in slots, so a step gathers nothing. Every sum over keys is exact, so it does not
matter which block has which slot.
"""

import functools
import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import (
    BYTE_LEVELS,
    SHARES,
    WEIGHT_BITS,
    Shape,
    query_levels,
    score_scale,
)
from kraft.models.transformer.torch_backend.arithmetic import (
    Rotation,
    exp2_,
    integer_sum,
    rounded_rows,
    scalar,
)

_GROUP_NUMBERS = 1 << 28
"""Streams are served in groups whose temporary tensors are about this large."""


class KvBlocks(NamedTuple):
    """Keys and values. The axes are stream, key head, token and channel."""

    keys: Tensor
    key_steps: Tensor
    values: Tensor
    value_steps: Tensor

    @classmethod
    def empty(cls, shape: Shape, streams: int, tokens: int, device: torch.device) -> Self:
        steps = torch.zeros(streams, shape.key_heads, tokens, 1, dtype=torch.float32, device=device)
        values = steps.new_zeros((*steps.shape[:3], shape.head_size), dtype=torch.int8)
        # Keys lie channel by channel, which makes their product with the queries faster.
        return cls(values.new_zeros(values.mT.shape).mT, steps, values, steps.clone())

    def tokens(self, first: int, count: int) -> Self:
        return type(self)(*(each.narrow(2, first, count) for each in self))

    def fill(self, source: "KvBlocks") -> None:
        for target, each in zip(self, source, strict=True):
            target.copy_(each)


def scratch_for(shape: Shape, pattern: Pattern, streams: int, device: torch.device) -> Tensor:
    """Room for the keys or values of a group as floats. All layers can share it."""
    each = shape.key_heads * shape.head_size * pattern.slots * pattern.block
    numbers = min(max(_GROUP_NUMBERS, each), streams * each)
    return torch.empty(numbers, dtype=torch.float32, device=device)


class Attention:
    """Attention and its KV cache, for streams of at most `length` tokens."""

    def __init__(
        self,
        shape: Shape,
        pattern: Pattern,
        layer: int,
        streams: int,
        length: int,
        scratch: Tensor,
    ) -> None:
        self._pattern, self._layer, self._scratch = pattern, layer, scratch
        self._slots, self._store = (
            KvBlocks.empty(shape, streams, blocks * pattern.block, scratch.device)
            for blocks in pattern.kept_blocks(length)
        )
        self._slot_of: dict[int, int] = {}
        self._own_slot = 0
        self._peaks = self._slots.value_steps.new_zeros((streams, shape.key_heads, 1, 1))
        self._query_levels = query_levels(shape.head_size)
        self._score_scale = scalar(score_scale(shape.head_size))

    def _block(self, blocks: KvBlocks, place: int) -> KvBlocks:
        return blocks.tokens(place * self._pattern.block, self._pattern.block)

    def _stored(self, index: int) -> KvBlocks:
        """Global blocks keep their places in the store, and the others take turns."""
        first, ring = self._pattern.globals, self._pattern.horizon - self._pattern.globals
        return self._block(self._store, index if index < first else first + (index - first) % ring)

    def open_block(self, index: int, shift: Rotation | None) -> None:
        """Bring the blocks that block `index` sees into the slots. `shift` moves global blocks."""
        pattern = self._pattern
        if index and self._store.keys.numel() and (pattern.randoms or index <= pattern.globals):
            self._stored(index - 1).fill(self._block(self._slots, self._own_slot))
        visible = pattern.visible(index, self._layer)
        self._slot_of = {each: self._slot_of[each] for each in visible if each in self._slot_of}
        free = sorted(set(range(len(visible))) - set(self._slot_of.values()))
        arriving = [each for each in visible if each not in self._slot_of]
        for block, slot in zip(arriving, free, strict=True):
            self._slot_of[block] = slot
            if block != index:
                self._block(self._slots, slot).fill(self._stored(block))
        self._own_slot = self._slot_of[index]
        if shift:
            self._move_globals(shift)

    def _move_globals(self, shift: Rotation) -> None:
        for block in range(self._pattern.globals):
            keys, steps, *values = self._stored(block)
            moved = rounded_rows(shift(keys * steps), BYTE_LEVELS)
            self._block(self._slots, self._slot_of[block]).fill(KvBlocks(*moved, *values))

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, offset: int, unseen: Tensor
    ) -> Tensor:
        """Cache and attend, for tokens from `offset` on in the open block.

        All three have the axes stream, head, token and channel, as has the result. `unseen` marks
        for each token the places in its block that come after it.
        """
        streams, _, count, size = queries.shape
        own = self._own_slot * self._pattern.block
        fresh = KvBlocks(*rounded_rows(keys, BYTE_LEVELS), *rounded_rows(values, BYTE_LEVELS))
        self._slots.tokens(own + offset, count).fill(fresh)
        peaks = torch.maximum(fresh.value_steps.cummax(2).values, self._peaks)
        self._peaks = peaks[:, :, -1:]

        # The heads that share a key head get an axis of their own, before the tokens.
        grouped = queries.reshape(streams, keys.shape[1], -1, count, size)
        whole, steps = rounded_rows(grouped, self._query_levels)
        units = peaks.unsqueeze(2) * scalar(1 / SHARES)
        seen = self._slots.tokens(0, len(self._slot_of) * self._pattern.block)
        numbers = seen.key_steps[0].numel() * max(size, 4 * grouped.shape[2] * count)
        group = max(_GROUP_NUMBERS // numbers, 1)
        operands = whole, steps.mul_(self._score_scale), units, *seen
        attend = functools.partial(_attend, own, unseen, self._scratch)
        if group >= streams:
            mixed = attend(*operands)
        else:
            parts = zip(*(each.split(group) for each in operands), strict=True)
            mixed = torch.cat([attend(*each) for each in parts])
        return mixed.mul_(units).view(queries.shape)


def _attend(
    own: int,
    unseen: Tensor,
    scratch: Tensor,
    queries: Tensor,
    query_steps: Tensor,
    units: Tensor,
    keys: Tensor,
    key_steps: Tensor,
    values: Tensor,
    value_steps: Tensor,
) -> Tensor:
    """The values, averaged by the softmax of the scores, as whole multiples of `units`."""
    streams, heads, sharing, count, _ = queries.shape
    floats = scratch[: keys.numel()]
    scores = queries.flatten(2, 3) @ floats.view(keys.mT.shape).copy_(keys.mT)
    scores = scores.view(streams, heads, sharing, count, -1)
    scores.mul_(key_steps.view(streams, heads, 1, 1, -1)).mul_(query_steps)
    scores.narrow(-1, own, unseen.shape[1]).masked_fill_(unseen, -math.inf)
    scores.sub_(scores.amax(-1, keepdim=True)).add_(scalar(WEIGHT_BITS))
    weights = exp2_(scores).round_()
    divisors = integer_sum(weights).mul_(units)
    shares = weights.mul_(value_steps.view(streams, heads, 1, 1, -1)).div_(divisors).round_()
    return (shares.flatten(2, 3) @ floats.view(values.shape).copy_(values)).view(queries.shape)
