"""Write a run of values as the tree of nodes that describes it in the fewest bits."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kraft.models.arrays import choices, detection, residuals
from kraft.models.arrays.bits import Mask, Values, differs, put, signed_varints
from kraft.models.arrays.choices import Effort, aside
from kraft.models.arrays.contexts import Context
from kraft.models.arrays.fitting import Strides
from kraft.models.arrays.lists import write_list
from kraft.models.arrays.mappings import Mapping, Node, Quotients
from kraft.models.arrays.sampling import scatter_between
from kraft.models.arrays.search import Plan, Survey
from kraft.models.arrays.tokens import MAX_DETAIL
from kraft.support.wire import varints

# A shorter run costs less as a list than the tables and states of a coder do.
_SHORTEST_MODELLED, _SHORTEST_MODELLED_ASIDE = 48, 200
_NODE_BITS = 800
_FEW, _LONG = 64, 1 << 17
_WORTH_CONTEXTS, _USUAL_DETAIL, _QUICK_SAMPLE = 1 << 15, 2, 1 << 11
_MASK_HANDICAP = 1.04  # a mask doubles the work, so it must promise a clear gain
_CLOSE = 1.25  # a candidate that promises more than this times the best is not worth coding


@dataclass(frozen=True)
class Candidate:
    """The estimated bits of a description, and the function that writes the values in it."""

    bits: float
    write: Callable[[Values], bytes]


def _ranks_may_help(sample: detection.Sample, plans: list[Plan]) -> bool:
    """Ranks take a pass over all values, and add nothing to dense integers that predict well."""
    best = min(plans, key=lambda plan: plan.bits)
    unpredicted = min(plan.bits for plan in plans if not plan.predictor.stages)
    predictable = len(sample.values) > 16 and best.bits < 0.8 * unpredicted
    return not (predictable and detection.is_dense(sample, best.mapping))


@dataclass(frozen=True)
class NodeWriter:
    """Writes as many values as `missing` is long. `float_bits` is their size if they are floats.

    What a map leaves aside is one `depth` further down, where fewer maps are tried.
    """

    missing: Mask
    strides: Strides
    effort: Effort
    float_bits: int = 0
    depth: int = 0
    ranked: bool = True

    def beside(self, values: Values) -> bytes:
        effort = aside(self.effort)
        return NodeWriter(self.missing, self.strides, effort, 0, self.depth + 1, False).write(
            values
        )

    def apart(self, values: Values, float_bits: int) -> bytes:
        nowhere, effort = np.zeros(len(values), np.bool_), aside(self.effort)
        return NodeWriter(nowhere, (1,), effort, float_bits, self.depth + 1, False).write(values)

    def write(self, values: Values) -> bytes:
        """The stored form of `values`, which are used up."""
        first = int(values[self.missing.argmin()])
        if not differs(values, self.missing, first):
            return varints(Node.CONSTANT) + signed_varints(first)
        if len(values) < (_SHORTEST_MODELLED_ASIDE if self.depth else _SHORTEST_MODELLED):
            return self._write_list(values)
        found = sorted(self._candidates(values), key=lambda candidate: candidate.bits)
        best, *others = found[: self.effort.finalists]
        tried = [each.write(values.copy()) for each in others if each.bits < _CLOSE * best.bits]
        return min([best.write(values), *tried], key=len)

    def _write_list(self, values: Values) -> bytes:
        mapping = detection.find_mappings(values, detection.Sample(values, self.float_bits))[0]
        return mapping.write(values, self) + varints(Node.LISTED) + write_list(values)

    def _sample(self, values: Values) -> detection.Sample:
        count = min(len(values), self.effort.samples)
        drawn = values[scatter_between(self.missing, 0, len(values), count)]
        return detection.Sample(drawn, self.float_bits)

    def _candidates(self, values: Values) -> Iterator[Candidate]:
        sample = self._sample(values)
        marker = None if self.depth else detection.find_marker(sample)
        if marker is not None:
            yield from self._around(marker, values)
            return
        yield from self._without_new_mask(values, sample)
        # Among few values, a table gives the commonest its due without a mask.
        varied = len(sample.values) > _FEW or len(values) >= _LONG or self.effort.finalists > 1
        if (
            varied
            and not self.depth
            and (background := detection.find_background(sample)) is not None
        ):
            yield from self._around(background, values)

    def _around(self, filler: int, values: Values) -> Iterator[Candidate]:
        """Descriptions that treat each `filler` as a missing value."""
        inner = dataclasses.replace(self, missing=values == filler)
        mask_bits = _NODE_BITS + choices.mask_bits(inner.missing, self.strides)
        for each in inner._without_new_mask(values, inner._sample(values)):
            write = functools.partial(inner._write_masked, filler, each.write)
            yield Candidate(mask_bits + _MASK_HANDICAP * each.bits, write)

    def _without_new_mask(self, values: Values, sample: detection.Sample) -> Iterator[Candidate]:
        survey = Survey(values, self.missing, self.strides, self.effort)
        mappings = detection.find_mappings(values, sample)
        plans = [plan for each in mappings for plan in survey.plans(each, divide=self.depth < 2)]
        few = self.ranked and detection.has_few_values(sample, survey.count)
        if few and (self.effort.finalists > 1 or _ranks_may_help(sample, plans)):
            ranks = detection.find_ranks(values, self.missing, sample, mappings[0])
            plans += survey.plans(ranks, divide=False) if ranks else []
        for plan in plans:
            yield Candidate(plan.bits * survey.count, functools.partial(self._write, plan, survey))
        bits, low = (math.inf, 0) if self.depth else detection.find_clusters(sample)
        if low:
            yield Candidate((bits + 0.5) * survey.count, functools.partial(self._write_split, low))

    def _write_masked(self, filler: int, write: Callable[[Values], bytes], values: Values) -> bytes:
        predictor, alphabet = choices.mask_predictor(self.missing, self.strides)
        mask, nowhere = self.missing.astype(np.int64), np.zeros(len(values), np.bool_)
        predictor.subtract(mask, nowhere)
        context = choices.exact_context(self.strides, alphabet, len(mask), self.effort.quick)
        coded = residuals.encode(mask, nowhere, 1, [context], self.effort.quick)
        head = varints(Node.MISSING) + signed_varints(filler) + varints(Node.PREDICTED)
        put(values, self.missing, 0)
        return b"".join([head, predictor.to_bytes(), coded, write(values)])

    def _write_split(self, low: int, values: Values) -> bytes:
        """Values in clusters have few different high bits, though their low bits are noise."""
        head = Quotients(1 << low, Mapping()).write(values, self)
        return head + dataclasses.replace(self, float_bits=0, depth=2).write(values)

    def _write(self, plan: Plan, survey: Survey, values: Values) -> bytes:
        mapped = plan.mapping.write(values, self)
        predictor = survey.refit(plan.predictor, values)
        predictor.subtract(values, self.missing)
        detail, contexts = self._tokens(plan, survey.strides, values)
        coded = residuals.encode(values, self.missing, detail, contexts, self.effort.quick)
        return b"".join([mapped, varints(Node.PREDICTED), predictor.to_bytes(), coded])

    def _tokens(self, plan: Plan, strides: Strides, values: Values) -> tuple[int, list[Context]]:
        """The detail of the tokens for the residuals in `values`, and the contexts to try."""
        quick = self.effort.quick
        if plan.alphabet:
            context = choices.exact_context(strides, plan.alphabet, len(values), quick)
            return MAX_DETAIL, [] if quick and plan.alphabet > _FEW else [context]
        if quick and len(values) < _WORTH_CONTEXTS:
            return _USUAL_DETAIL, []
        if quick:
            detail = choices.choose_detail(values, self.missing, _QUICK_SAMPLE)
            return detail, choices.quick_contexts(strides)
        detail = choices.choose_detail(values, self.missing)
        shapes, tried = dict.fromkeys([self.strides, strides]), self.effort.contexts
        return detail, [each for shape in shapes for each in choices.size_contexts(shape)[:tried]]
