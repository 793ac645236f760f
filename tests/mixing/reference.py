"""A slow, plain decoder that follows docs/format/mixing.md and docs/format/primed.md.

It shares no code with kraft, and assumes that its input is sound. Names are those of the pages.
"""

import copy
import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import xxhash
from mixing.reference_features import MATCH, ONES, RECALL, STEP, Features, level, scramble

real = np.float32
PAGE = (Path(__file__).parents[2] / "docs/format/mixing.md").read_text(encoding="utf-8")
PRESETS = {
    int(number): bytes.fromhex(digits)
    for number, digits in re.findall(r"\*\*(\d)\*\*, for .*:\n\n((?:    .*\n)+)", PAGE)
}
DEFAULTS = defaultdict(dict)
for owner, name, default in re.findall(r"\| (context|match|recipe) \| (\w+) \| (\d+) \|", PAGE):
    DEFAULTS[owner][name] = int(default)


class Reader:
    def __init__(self, data):
        self.data, self.at = bytes(data), 0

    def take(self, count):
        self.at += count
        return self.data[self.at - count : self.at]

    def byte(self):
        return self.take(1)[0]

    def varint(self):
        byte = self.byte()
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    def rest(self):
        return self.data[self.at :]

    def list(self, item):
        return [item() for _ in range(self.varint())]

    def term(self):
        feature, form = divmod(self.varint(), 3)
        if form == 0:
            return feature, ONES
        present = self.byte()
        places = [8 * i for i in range(8) if present >> i & 1]
        return feature, sum((0xFF if form == 1 else self.byte()) << place for place in places)

    def key(self):
        return self.list(self.term)

    def numbers(self, owner, **fields):
        stored = self.varint()
        for i, (name, default) in enumerate(DEFAULTS[owner].items()):
            fields[name] = self.varint() if stored >> i & 1 else default
        return SimpleNamespace(**fields)

    def recipe(self):
        return self.numbers(
            "recipe",
            contexts=self.list(lambda: self.numbers("context", key=self.key())),
            selectors=self.list(self.key),
            matches=self.list(lambda: self.numbers("match", key=self.key())),
            recalls=self.list(self.key),
            gate=self.key(),
            classes=self.list(lambda: (self.byte(), self.varint())),
        )

    def tree(self):
        """For each page, its ranked symbols: a byte, or 256 plus a page."""
        pages, promised = [], 1
        while len(pages) < promised:
            branches, count = divmod(self.varint(), 32)
            if count == 0:
                return NIBBLES
            pages.append({})
            for rank in range(count):
                branch = branches >> rank & 1
                pages[-1][16 * rank // count] = 256 + promised if branch else self.byte()
                promised += branch
        return pages

    def transform(self):
        if self.varint() == 0:
            return undo_calls
        pairs = dict(self.list(lambda: (self.byte(), self.take(2))))
        return lambda data: b"".join(pairs.get(byte, bytes([byte])) for byte in data)


NIBBLES = [
    {e: 257 + e for e in range(16)},
    *({f: 16 * e + f for f in range(16)} for e in range(16)),
]


def route(tree, page, byte):
    def reaches(target):
        return target == byte if target < 256 else route(tree, target - 256, byte) != 16

    return max((e for e, target in tree[page].items() if reaches(target)), default=16)


def undo_calls(data):
    data, at, recent = bytearray(data), 0, 0
    while at + 5 <= len(data):
        recent = recent << 8 | data[at]
        at += 1
        if recent & 0xFF == 0xE8 or recent & 0xF8FDC7 == 0x488905 or recent & 0xF8FFC7 == 0x488D05:
            a, b, c, d = data[at : at + 4]
            if d in (0, 0xFF):
                t = ((c | b << 8 | a << 16 | d << 24) - at) % 2**25
                data[at : at + 4] = (t & 0xFFFFFF | 255 * (t >> 24) << 24).to_bytes(4, "little")
            at, recent = at + 4, 0
    return bytes(data)


class Bits:
    def __init__(self, code):
        self.code = Reader(code)
        self.offset, self.span = self.next(8), ONES

    def next(self, count):
        return int.from_bytes(self.code.take(count).ljust(count, b"\0"), "big")

    def bit(self, probability):
        split = (self.span >> 16) * probability
        if self.offset < split:
            self.span = split
            return 1
        self.offset, self.span = self.offset - split, self.span - split
        return 0

    def renormalise(self):
        while self.span < 2**48:
            self.span, self.offset = self.span << 16, self.offset << 16 | self.next(2)

    def flag(self, probability):
        bit = self.bit(probability)
        self.renormalise()
        return bit


def top(h, k):
    return h >> (64 - k)


def zeros(*shape):
    """Vectors are indexed by node, so their entry 0 is unused."""
    return np.zeros((*shape, 16), real)


SIGNS = zeros(17)
for e in range(16):
    for depth in range(4):
        SIGNS[e, (16 + e) >> (4 - depth)] = 1 if e >> (3 - depth) & 1 else -1

EMPTY_SLOT = (0, np.zeros(16, int), np.zeros(16, int))
"""Head, counts and centred probabilities."""


class Match:
    pointer = length = misses = confidence = place = entry = 0
    expected = 256

    def point(self, history, pointer, length, misses):
        self.pointer, self.length, self.misses = pointer, length, misses
        self.expected, self.confidence = 256, 0
        if pointer:
            rank = level(length, 1, 2, 3, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 64, 255)
            self.expected = history[pointer]
            self.confidence = 4 * rank + min((misses & 0xFF | misses >> 8).bit_count(), 3)


class Decoder:
    def __init__(self, recipe, tree, n):
        b = max(n.bit_length(), 8)
        recipe.slot_bits = min(recipe.slot_bits, b + len(recipe.contexts).bit_length())
        recipe.set_bits = min(recipe.set_bits, b - 3)
        recipe.match_bits = min(recipe.match_bits, b + 2)
        recipe.recall_bits = min(recipe.recall_bits, b + 2)
        self.recipe, self.tree = recipe, tree
        self.history, self.features = bytearray(32), Features(recipe)
        self.matches = [Match() for _ in recipe.matches or [None]]
        self.seen, self.recalled, self.records = (defaultdict(int) for _ in range(3))
        self.recall_places = [0] * len(recipe.recalls)
        self.rates, self.counts = np.zeros((2, 256), real)
        inputs = len(recipe.contexts) + len(recipe.matches)
        self.slots, self.w, self.u = {}, zeros(inputs, 128), zeros(inputs, 128)
        sets = 2**recipe.set_bits
        self.squares, self.bias, self.weights = zeros(sets), zeros(sets), zeros(sets, inputs)
        self.steps, self.previous, self.frozen = 0, None, False

    def hash(self, key, salt):
        factors = 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0xAEF17502108EF2D9
        terms = zip(key, factors, strict=False)
        t = sum((self.features.values[feature] & mask) * k for (feature, mask), k in terms) & ONES
        return scramble((t ^ t >> 32) + salt)

    def decode(self, bits, count):
        return bytes(self.byte(bits) for _ in range(count))

    def byte(self, bits):
        first = self.matches[0]
        guess, asked, hit = first.expected, first.length >= self.recipe.gate_length, False
        if asked:
            at, cell, probability = self.ask_gate()
            if probability <= self.recipe.gate_probability:
                hit = not bits.flag(probability)
                if not hit:
                    first.confidence = 1
        byte = guess if hit else self.binarise(bits)
        if asked:
            self.teach_gate(at, cell, byte == guess)
        self.history.append(byte)
        self.features.update(self.history)
        self.update_matches(byte)
        self.update_recalls(byte)
        return byte

    def ask_gate(self):
        at = top(self.hash(self.recipe.gate, 0), self.recipe.recall_bits)
        r = self.records[at]
        cell = (r & 0xC0) + 8 * level(r & 63, 1, 2, 4, 8, 16, 32, 63)
        cell += level(self.matches[0].length, 4, 8, 16, 24, 32, 64, 255)
        return at, cell, int((1 - self.rates[cell]) * 65534) + 1

    def teach_gate(self, at, cell, right):
        r = self.records[at]
        self.records[at] = r + (r & 63 < 63) if right else min((r >> 6) + 1, 3) << 6
        self.counts[cell] = min(self.counts[cell] + 1, 2048)
        self.rates[cell] += ((1 if right else 2**-16) - self.rates[cell]) / (self.counts[cell] + 1)

    def update_matches(self, byte):
        packed = 0
        for m, rule in enumerate(self.recipe.matches):
            match, h = self.matches[m], self.hash(rule.key, m)
            self.seen[match.place] = match.entry
            match.place = top(h, self.recipe.match_bits)
            match.entry = len(self.history) | (h & 31) << 27
            right = byte == match.expected
            misses = (match.misses << 1 | (not right)) & 0xFFFF
            pointer = match.pointer + 1 if match.pointer and misses & 0xFFF != 0xFFF else 0
            match.point(self.history, pointer, min(match.length + 1, 255) if right else 0, misses)
            packed |= (match.expected & 0xFF | match.confidence << 8) << 16 * m
        self.features.values[MATCH] = packed

    def seek(self, match, rule):
        history, position = self.history, len(self.history)
        candidate = self.seen[match.place] ^ match.entry ^ position
        if 0 < candidate < position and candidate != match.pointer and match.length < rule.settled:
            common = 0
            while common < 32 and history[candidate - 1 - common] == history[-1 - common]:
                common += 1
            if common >= rule.shortest and (common > match.length or not match.pointer):
                match.point(history, candidate, common, 0)

    def update_recalls(self, byte):
        values, places = self.features.values, self.recall_places
        for r, key in enumerate(self.recipe.recalls):
            v = values[RECALL + r]
            self.recalled[places[r]] = (v << 8 | byte) & 0xFFFFFFFF
            places[r] = top(self.hash(key, r), self.recipe.recall_bits)
            hits = (v >> 32) << 1 | (v & 0xFF == byte)
            values[RECALL + r] = (self.recalled[places[r]] | hits << 32) & ONES

    def binarise(self, bits):
        page = 0
        hashes = [self.hash(context.key, i) for i, context in enumerate(self.recipe.contexts)]
        while True:
            self.learn(self.previous)
            if page == 0:
                for match, rule in zip(self.matches, self.recipe.matches, strict=False):
                    self.seek(match, rule)
            step = self.previous = self.read_inputs(page, hashes)
            self.mix(step, page)
            node = 1
            for depth in range(4):
                node = 2 * node + bits.bit(int(step.p[node] * 65534 + 1))
                if depth % 2:
                    bits.renormalise()
            step.symbol = node - 16
            target = self.tree[page].get(step.symbol, 0)
            if target < 256:
                return target
            page = target - 256
            hashes = [h + page * 0xD6E8FEB86659FD93 & ONES for h in hashes]

    def find_slot(self, h):
        bucket = top(h, self.recipe.slot_bits - 1)
        pair = [self.slots.get((bucket, side), EMPTY_SLOT) for side in (0, 1)]
        for side, slot in enumerate(pair):
            if slot[0] & 0xFFC0 == h & 0xFFC0:
                return (bucket, side), slot
        return (bucket, int(pair[1][1][1] < pair[0][1][1])), EMPTY_SLOT

    def read_inputs(self, page, hashes):
        deep, inputs, feature = 64 * (page > 0), [], 0
        found = [self.find_slot(h) for h in hashes]
        for i, (_, (head, count, centred)) in enumerate(found):
            odds = (32768 + real(centred)).view(np.int32) - (32768 - real(centred)).view(np.int32)
            confidence = deep + 4 * count[1] + (head >> 4 & 3)
            inputs.append((real(odds) * 2**-23, SIGNS[head & 15], confidence))
            if i < 32 and count[1]:
                feature |= 1 << 32 + i
        for m, match in enumerate(self.matches[: len(self.recipe.matches)]):
            way, t = route(self.tree, page, match.expected), match.confidence
            x = SIGNS[way] * (real(self.recipe.guess_logit) / 16 * real(1 + (t >> 2)))
            inputs.append((x, SIGNS[way], deep + t))
            if way != 16:
                feature |= (way << 4 | t >> 2) << 8 * m
        self.features.values[STEP] = feature
        return SimpleNamespace(hashes=hashes, found=found, inputs=inputs)

    def mix(self, step, page):
        recipe, logit = self.recipe, zeros()
        step.sets = [
            top(self.hash(key, s << 8 | page), recipe.set_bits)
            for s, key in enumerate(recipe.selectors)
        ]
        for i, (x, vote, confidence) in enumerate(step.inputs):
            start = real(recipe.start_weight) / real(16 * len(step.inputs))
            logit += x * (self.w[i, confidence] + start) + vote * self.u[i, confidence]
        for chosen in step.sets:
            part = self.bias[chosen].copy()
            for i, (x, _, _) in enumerate(step.inputs):
                part += x * self.weights[chosen, i]
            logit += part
        logit = np.minimum(np.fmax(logit, -16), 16)
        step.p = 1 / (((logit * -(2**23)).astype(np.int32) + 0x3F800000).view(real) + 1)

    def learn(self, step):
        if step:
            if not self.frozen:
                self.learn_weights(step)
            self.learn_slots(step)
        self.steps += 1

    def learn_weights(self, step):
        recipe, s = self.recipe, SIGNS[step.symbol]
        error = (s + s * s) * 0.5 - step.p * (s * s)
        boost = real(recipe.own_boost) / 65536 / (1 + real(self.steps) * 2**-13)
        d = error * (real(recipe.own_rate) / 65536 + boost)
        for i, (x, vote, confidence) in enumerate(step.inputs):
            self.w[i, confidence] += x * d
            self.u[i, confidence] += vote * (d * (real(recipe.vote_rate) / 16))
        for chosen in step.sets:
            self.squares[chosen] += error * error
            boost = real(recipe.set_boost) / 4096 / (self.squares[chosen] + recipe.set_settling)
            d = error * (real(recipe.set_rate) / 65536 + boost)
            self.bias[chosen] += d * (real(recipe.bias_rate) / 16)
            for i, (x, _, _) in enumerate(step.inputs):
                self.weights[chosen, i] += x * d

    def learn_slots(self, step):
        recipe, s = self.recipe, SIGNS[step.symbol]
        for context, h, (place, slot) in zip(recipe.contexts, step.hashes, step.found, strict=True):
            head, count, centred = slot
            c = real(count)
            inverse_rate = c * (
                c * (context.inverse_rate_square / 64) + recipe.inverse_rate_linear / 16
            )
            inverse_rate += recipe.inverse_rate_start / 16
            move = ((s * 32752 - real(centred)) / inverse_rate).astype(int)
            run = min((head >> 4 & 3) + 1, 3) if head & 15 == step.symbol else 0
            self.slots[place] = (
                h & 0xFFC0 | run << 4 | step.symbol,
                np.where(s, np.minimum(count + 1, 15), count),
                np.where(s, (centred + move + (7 * self.steps & 15)) & -16, centred),
            )


def decode_payload(payload, size):
    fields = Reader(payload)
    if preset := fields.varint():
        recipe, tree, transforms, n = Reader(PRESETS[preset]).recipe(), NIBBLES, [], size
    else:
        recipe, tree, transforms = fields.recipe(), fields.tree(), fields.list(fields.transform)
        n = size - fields.varint()
    data = Decoder(recipe, tree, n).decode(Bits(fields.rest()), n)
    for undo in reversed(transforms):
        data = undo(data)
    return data


class Model:
    def __init__(self, file):
        fields = Reader(file)
        assert (fields.take(8), fields.varint()) == (b"\x89KMODEL\n", 0)
        body = Reader(fields.take(fields.varint()))
        assert fields.rest() == xxhash.xxh3_128_digest(file[:-16])
        self.id = file[-16:-8]
        self.terminator, self.end_probability, self.usual, size = (body.varint() for _ in range(4))
        self.primed = Decoder(body.recipe(), body.tree(), size)
        self.samples = self.primed.decode(Bits(body.rest()), size)

    def decode_code(self, code, size=None):
        fields, decoder = Reader(code[1:]), copy.deepcopy(self.primed)
        if code[:1] == b"\xff":
            return fields.rest()
        if code[:1] == b"\xfe":
            size = fields.varint() if size is None else size
            return decoder.decode(Bits(fields.rest()), size)
        decoder.frozen, bits = True, Bits(code)
        bits.flag(0xFE00)
        unusual = bits.flag(4096)
        if size is not None:
            return decoder.decode(bits, size)
        line_end = (self.usual + 1 + bits.flag(32768)) % 3 if unusual else self.usual
        data = bytearray()
        while (byte := decoder.byte(bits)) != self.terminator or not bits.flag(
            self.end_probability
        ):
            data.append(byte)
            assert len(data) <= 2**14
        return bytes(data) + [b"", b"\n", b"\r\n"][line_end]

    def decode_record(self, record, check):
        if not check:
            return self.decode_code(record)
        code, seed = record[:-4], int.from_bytes(self.id, "little")
        data = self.decode_code(code)
        assert record[-4:] == b"".join(xxhash.xxh3_64_digest(x, seed)[:2] for x in (code, data))
        return data

    def decode_piece(self, payload, size):
        assert payload[:8] == self.id
        return self.decode_code(payload[8:], size)
