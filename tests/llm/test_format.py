"""A slow decoder, written from docs/format/llm.md, agrees with the real one bit for bit."""

import math
from bisect import bisect_right
from collections import defaultdict

import numpy as np
import pytest
from language_models import GPT2, PROSE, QWEN3, TINY, logits_of, seeded_weights, some_tokens

from kraft.models.llm.flow import flow
from kraft.models.llm.header import Header, Plan, Tuning
from kraft.models.transformer.numba_backend.streams import NumbaTransformer
from kraft.models.transformer.pattern import Pattern
from kraft.support.wire import Fields

real = np.float32
GOLDEN, WORD, LOG2_E = 0x9E3779B97F4A7C15, 2**64 - 1, math.log2(math.e)
GRADES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192


def kept(x, levels):
    step = max(np.abs(x).max(), real(2**-40)) * real(1 / levels)
    return np.rint(x / step), step


def dot(left, right):
    return real(left.astype(np.int64) @ right.astype(np.int64))


def exp2(x):
    n = np.int32((np.clip(x, -60, 60) + 127) * 2**23)
    d = real(n & 0x7FFFFF) - 125 * 2**15
    return (d * d + real(1046 * 2**38)) * real(59 * 2**-54) * n.view(real)


def mix(v):
    for _ in range(3):
        v = (v + 1) * GOLDEN & WORD
        v ^= v >> 29
    return v


class SlowTransformer:
    def __init__(self, weights, pattern):
        self.shape, self.pattern, self.position = weights.shape, pattern, 0
        self.tensors = weights.tensors
        self.past = defaultdict(list)

    def rms(self, x):
        q, step = kept(x, 65536)
        mean = dot(q * q, np.ones(len(q))) * real(1 / len(q))
        return np.sqrt(mean * step * step + real(self.shape.epsilon))

    def project(self, x, name):
        gains = self.tensors.get(f"{name}.gains")
        if gains is not None and self.shape.layer_norm:
            q, step = kept(x, 65536)
            c = x - dot(q, np.ones(len(q))) * real(1 / len(q)) * step
            x, gains = c / self.rms(c) * gains + self.tensors[f"{name}.shifts"], None
        y = x if gains is None else x * gains
        high, s = kept(y, 127)
        low = np.rint((y / s - high) * 128)
        if gains is not None:
            s /= self.rms(x)
        w, bias = self.tensors[name], self.tensors.get(f"{name}.bias", real(0))
        return (dot(high, w) + dot(low, w) / 128) * s * self.tensors[f"{name}.steps"] + bias

    def rotate(self, head, positions):
        r = (positions * self.tensors["angles"] << 24) * (math.tau * 2**-64)
        series = [1, 1]
        for n in range(29, 1, -1):
            series[n % 2] = 1 - series[n % 2] * (r * r) / (n * (n - 1))
        (a, b), cos, sin = np.split(head, 2), real(series[0]), real(series[1] * r)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin])

    def visible(self, layer, head):
        p, b = self.pattern, self.position // self.pattern.block
        recent, shift, drawn = max(b + 1 - p.window, 0), max(b + 1 - p.horizon, 0), set()
        oldest = p.globals + shift
        for c in range(max(recent - oldest - p.randoms, 0) + 1, recent - oldest + 1):
            block = oldest + mix(mix(b << 32 | layer << 16 | p.seed) ^ c) % c
            drawn.add(oldest + c - 1 if block in drawn else block)
        for position, (key, step, *value) in enumerate(self.past[layer, head]):
            block = position // p.block
            if block < p.globals and shift:
                yield *kept(self.rotate(key * step, shift * p.block), 127), *value
            elif block < p.globals or block >= recent or block in drawn:
                yield key, step, *value

    def attend(self, query, layer, head):
        keys, key_steps, values, steps = map(np.array, zip(*self.visible(layer, head), strict=True))
        unit = max(each[3] for each in self.past[layer, head]) * real(1 / 120000)
        q, step = kept(self.rotate(query, self.position), min(2**24 // (127 * len(query)), 2047))
        scores = dot(keys, q) * key_steps * (step * real(LOG2_E / math.sqrt(len(q))))
        weights = np.rint(exp2(scores - scores.max() + 24))
        shares = np.rint(weights * steps / (dot(weights, np.ones(len(weights))) * unit))
        return dot(shares, values) * unit

    def hidden(self, u):
        if self.shape.gelu:
            k = -2 * math.sqrt(2 / math.pi) * LOG2_E
            return u / (exp2((u * u * real(k * 0.044715) + real(k)) * u) + 1)
        gates, signals = np.split(u, 2)
        return gates / (exp2(gates * real(-LOG2_E)) + 1) * signals

    def logits_after(self, token):
        shape = self.shape
        x = self.tensors["embedding"][:, token] * self.tensors["embedding.steps"][token]
        if shape.learned_positions:
            x = x + self.tensors["positions"][self.position]
        for n in range(shape.layers):
            heads = self.project(x, f"{n}.heads").reshape(-1, shape.head_size)
            for h in range((shape.heads + shape.key_heads) * shape.normed_heads):
                gains = np.split(self.tensors[f"{n}.heads.head_gains"], 2)[h >= shape.heads]
                heads[h] = heads[h] / self.rms(heads[h]) * gains
            for h, (key, value) in enumerate(zip(*np.split(heads[shape.heads :], 2), strict=True)):
                self.past[n, h].append(
                    (*kept(self.rotate(key, self.position), 127), *kept(value, 127))
                )
            sharing = shape.heads // shape.key_heads
            mixed = [self.attend(heads[h], n, h // sharing) for h in range(shape.heads)]
            x = x + self.project(np.concatenate(mixed), f"{n}.merge")
            x = x + self.project(self.hidden(self.project(x, f"{n}.up")), f"{n}.down")
        self.position += 1
        return self.project(x, "output")


@pytest.mark.parametrize("config", [TINY | {"model_type": "qwen2"}, QWEN3, GPT2])
def test_the_transformer_follows_the_specification(config):
    weights = seeded_weights(config | {"tie_word_embeddings": config == GPT2})
    pattern, tokens = Pattern(3, 2, 2, 2, 9, seed=5), some_tokens(1, 50)
    slow = SlowTransformer(weights, pattern)
    expected = np.array([slow.logits_after(token) for token in tokens[0].tolist()])
    assert (logits_of(NumbaTransformer(weights), pattern, tokens)[0] == expected).all()


def pow2(x):
    return (np.int32(np.clip(x, -40, 20) * 2**23) + np.int32(0x3F800000)).view(real)


def surprisal(p):
    return 32 - (int(min(p * 2**32, 2**31)) | 1).bit_length()


def total(x):
    sums = sum(x.reshape(-1, 16))
    while len(sums) > 1:
        sums = np.add(*np.split(sums, 2))
    return sums[0]


class SlowNeighbours:
    def __init__(self, slots):
        self.slots, self.mean, self.spread, self.kept = slots, real(0), real(0), {}

    def find(self, n, x):
        q, step = kept(x, 65536)
        square = dot(q * q, np.ones(len(q))) * real(1 / len(q)) * step * step
        h = np.rint(x / (np.sqrt(square + real(2**-40)) / 256))
        self.mean += (h - self.mean) / (n + 1)
        self.spread += (np.abs(h - self.mean) - self.spread) / (n + 1)
        key, _ = kept((h - self.mean) / (self.spread + 2), 127)
        scale = 1 / np.sqrt(max(dot(key, key), real(1)))
        found = [(real(other @ key) * its * scale, m) for other, its, m in self.kept.values()]
        self.kept[n % self.slots] = key, scale, n
        return sorted((each for each in found if each[0] > 0), key=lambda each: -each[0])[:64]


class SlowTokenDecoder:
    """With the preset tuning, but for the reach of the neighbours."""

    SLOPES = (32, 32, -24, 16, 16, -48, -128, 8), (16, -12, 0, 0, 44, -64, -64, 0)
    PENALTIES, RATES = (352, 560), (200, 100)
    PARTNERS = 2, 2, 6, 2, 5, 6, 0, 5

    def __init__(self, plan, vocabulary, code):
        self.plan, self.code, self.cursor = plan, code + bytes(16), 8
        self.offset, self.span = int.from_bytes(self.code[:8]), WORD
        self.symbols = np.repeat(-2 - np.arange(plan.streams), 48 + plan.length).tolist()
        self.surprisals, self.logit_scale = [0] * len(self.symbols), real(1)
        self.bias, self.errors, self.count = np.zeros((3, -(-vocabulary // 256) * 256 + 256), real)
        self.buckets, self.cells = defaultdict(list), defaultdict(real)

    def votes(self, place):
        past, bits = self.symbols, min(1 + len(self.symbols).bit_length(), 22)
        for order, beyond in (1, 2), (2, 4), (4, 12), (12, 49):
            h = 0
            for symbol in past[place - order : place][::-1]:
                h = (h + symbol + 1) * GOLDEN & WORD
                h ^= h >> 32
            bucket = self.buckets[order, h % 2**bits]
            for other in bucket[::-1][:16]:
                unequal = (n for n in range(48) if past[place - 1 - n] != past[other - 1 - n])
                if order <= (length := next(unequal, 48)) < beyond:
                    yield past[other], length, other
            bucket.append(place)

    def place(self, n):
        return n % self.plan.streams * (48 + self.plan.length) + 48 + n // self.plan.streams

    def proposals(self, place, neighbours):
        votes = list(self.votes(place))
        for token in dict.fromkeys(each[0] for each in votes):
            own = [each for each in votes if each[0] == token]
            _, length, other = max(own, key=lambda each: each[1])
            rivals = sum(each[1] >= length for each in votes) - 1
            counts = length, len(own), rivals, sum(self.surprisals[place - length : place])
            yield 0, other, [bisect_right(GRADES, each) for each in counts]
        levels = [min(int(similarity * 16), 15) for similarity, _ in neighbours]
        for rank, (_, m) in enumerate(neighbours):
            yield 1, self.place(m), [levels[rank], bisect_right(GRADES, rank), levels[0], 0]

    def candidates(self, place, probability, uncertainty, neighbours):
        pattern = self.plan.pattern
        for kind, other, features in self.proposals(place, neighbours):
            token, x = self.symbols[other], real(-self.PENALTIES[kind] / 64)
            features += self.surprisals[other] >> 1, surprisal(probability[token]) >> 1
            features += int(0 < place - other < pattern.window * pattern.block), uncertainty
            cells = [(kind, i, features[i], features[j]) for i, j in enumerate(self.PARTNERS)]
            for slope, cell in zip(self.SLOPES[kind], cells, strict=True):
                x = x + real(slope / 64 * cell[2]) + self.cells[cell]
            yield token, pow2(x), cells

    def symbol(self, slots):
        ends = np.cumsum(slots).tolist()
        u = self.span // ends[-1]
        y = bisect_right(ends, min(self.offset // u, ends[-1] - 1))
        self.offset, self.span = self.offset - u * (ends[y] - int(slots[y])), u * int(slots[y])
        while self.span < 2**48:
            self.offset = self.offset << 16 | int.from_bytes(self.code[self.cursor :][:2])
            self.span, self.cursor = self.span << 16, self.cursor + 2
        return y

    def decode(self, n, logits, neighbours):
        place = self.place(n)
        logit = np.pad(logits, (0, len(self.bias) - len(logits)), constant_values=-1024)
        e = logit * (self.logit_scale * real(LOG2_E)) + self.bias
        power = pow2(e - e.max())
        top = 1 / total(power)
        probability, mean, uncertainty = (
            power * top,
            total(power * logit) * top,
            min(surprisal(top * top), 15),
        )
        candidates, other = (
            list(self.candidates(place, probability, uncertainty, neighbours)),
            (uncertainty, self.surprisals[place - 1] >> 1),
        )
        common = pow2(self.cells[other] - real(10.5))
        each, whole = common / max(n, 1), 1 + common + sum(mass for _, mass, _ in candidates)
        scale = 2**30 / whole
        slots = np.int64((probability + self.count * each) * scale) + 1
        for token, mass, _ in candidates:
            slots[token] += int(mass * scale)
        y = self.symbols[place] = self.symbol(slots)

        counted, rate = self.count[y] * each, real(200 / 1024)
        own = probability[y] + counted + sum(mass for token, mass, _ in candidates if token == y)
        for token, mass, cells in candidates:
            for cell in cells:
                change = mass / own * (token == y) - mass / whole
                self.cells[cell] += change * real(self.RATES[cell[0]] / 1024)
        self.cells[other] += (counted / own - common / whole) * rate
        if y < len(logits):
            self.logit_scale += (
                np.clip(logit[y] - mean, -16, 16) * (probability[y] / own) * real(4 / 65536)
            )
        d = (probability - (np.arange(len(probability)) == y)) * max(
            (probability[y] + counted) / own, real(2**-20)
        )
        self.errors += np.abs(d)
        self.bias -= d * (2000 / 1024 / (self.errors + 33 / 16) + 20 / 1024)
        self.count[y] += 1
        self.surprisals[place] = surprisal(probability[y])
        return y


@pytest.mark.parametrize(("reach", "size"), [(0, 350), (1, 1130)])
def test_the_tokens_follow_the_specification(tiny, reach, size, monkeypatch):
    def plan_for(_level, tokens, _shape):
        return Plan(tokens, 3, Pattern(16, 7, 1, 0, 8), Tuning(neighbour_reach=reach))

    monkeypatch.setattr("kraft.models.llm.model.plan_for", plan_for)
    text, vocabulary = (PROSE + PROSE.upper())[:size] + b"~" + PROSE[:150], tiny.vocabulary
    similar = SlowNeighbours(1024)
    fields = Fields(tiny.encode(text, 1).payload)
    plan = Header.read(fields, len(text)).plan
    decoder = SlowTokenDecoder(plan, vocabulary.size, bytes(fields.rest()))
    streams, rows = (
        tiny.transformer.streams(plan.pattern, plan.streams, plan.length),
        defaultdict(list),
    )
    inputs = np.full((plan.streams, 1), vocabulary.start)
    for n in range(plan.tokens):
        if (stream := n % plan.streams) == 0:
            logits = streams.logits(states := streams.advance(inputs)[:, 0])
        neighbours = similar.find(n, states[stream]) if reach else []
        rows[stream].append(token := decoder.decode(n, logits[stream], neighbours))
        inputs[stream] = token if token < vocabulary.size else vocabulary.start
    assert plan.tokens > 1024 * reach
    assert b"".join(map(vocabulary.detokenise, rows.values())) == flow(text).text
