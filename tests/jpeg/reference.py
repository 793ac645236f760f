"""A slow, plain decoder of family 15 that follows docs/format/jpeg.md, and has its names.

It shares no code with kraft, and assumes that its input is sound.
"""

import re
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from mixing.reference import Bits, Decoder, Reader, real, zeros
from mixing.reference_features import scramble

PAGE = (Path(__file__).parents[2] / "docs/format/jpeg.md").read_text(encoding="utf-8")
NUMBERS = [
    (name, *map(int, numbers))
    for name, *numbers in re.findall(r"\| (\w+) \| (\d+) \| (\d+) \| (\d+) \| (\d+) \|", PAGE)
]
ORDER = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]))
V, U = np.array(ORDER).T
D = (1 + (V[:, None] - V) ** 2 + (U[:, None] - U) ** 2) ** 2
NEAR = 4096 // D * (D > 1)
BLUR = real(NEAR / NEAR.sum(0))
B = np.rint(2048 * np.cos(np.outer(range(8), range(1, 16, 2)) * np.pi / 16)).astype(int)
B[0] = 1448
EDGE = real([[-b[0], 0, b[1] - b[0], 0, b[7], b[7] - b[6], 0, b[6] - b[5]] for b in B]) / 4096
S = real([2.0 ** ((n >> 2) - 8) * (9 + 2 * (n & 3)) / 8 for n in range(64)])
CLASSES, TINY = [0, 1, 2, 3, 4, 5, 6, 22, 32769], 2.0**-20
OUTSIDE = SimpleNamespace(
    **dict.fromkeys(("sizes", "blurred", "wide"), np.zeros(64, real)),
    **dict.fromkeys(("products", "squares"), np.zeros(4, real)),
    values=np.zeros(64, int),
    edges=zeros(8),
    guide_dcs=(0, 0),
)


def total(v):
    return v[0] if len(v) == 1 else total(v[: len(v) // 2] + v[len(v) // 2 :])


def sum64(v):
    return total(sum(v.reshape(4, 16)))


def clamp(x, a):
    return np.clip(x, -a, a)


def log2(x):
    n = real(x).view(np.int32) - 0x3F800000
    f = real(n & 0x7FFFFF) * 2**-23
    return real(n) * 2**-23 + f * (1 - f) * 0.3466


def level(x):
    return min(max((int(x.view(np.int32)) >> 21) - 476, 0), 63)


def logits(masses):
    tree = np.append(zeros(), masses)
    for node in range(15, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    return np.append(real(0), clamp(log2(tree[3::2] / tree[2::2]), 20))


def shrink(r, p, f, g):
    return real((B[f] @ B[:, (8 * p + np.arange(8)) // r].T + 2048 * r) // (4096 * r) / 4096)[g]


def word(numbers):
    return int.from_bytes(bytes(int(each) & 255 for each in numbers), "little")


class Network(Decoder):
    def hash(self, key, salt):
        """A selector's salt has its two parts the other way round here."""
        return super().hash(key, (salt & 255) << 8 | salt >> 8)


class Model:
    def __init__(self, mixer, n, value_count, code):
        slot_bits, set_bits = mixer.slot_bits, mixer.set_bits
        mixer.matches, mixer.set_bits = [], 14
        self.net, self.n, self.bits = Network(mixer, None, 1 << 30), n, Bits(code)
        mixer.slot_bits = min(slot_bits, max(value_count.bit_length() + 2, 8))
        mixer.set_bits, inputs = set_bits, len(mixer.contexts) + 1
        self.net.w, self.net.u = zeros(inputs, 128), zeros(inputs, 128)
        self.net.weights, self.net.w[-1] = zeros(2**set_bits, inputs), n.curve_weight
        self.blocks, self.firsts = [0] * 4, 0
        self.near, self.edge = np.full((4, 12, 64), real(n.near_weight)), zeros(4, 64)
        self.near[:, 0] /= 8
        self.edge[:], self.own = n.edge_weight, real([n.own_weight / D] * 4)
        self.fits = defaultdict(lambda: SimpleNamespace(count=0, w=zeros(), t=zeros(), c=zeros(16)))
        h = np.arange(1, int(n.units) * 768 + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
        spread = ((h ^ h >> 15) * np.uint32(0x85EBCA77) >> 24) - 127.5
        self.rows = real(spread * n.first_spread / 32768).reshape(-1, 48, 16)
        self.heads = zeros(len(self.rows), 16)
        self.biases = defaultdict(lambda: zeros(len(self.rows)))

    def step(self, guess, kind, salt, confidence):
        net, node = self.net, 1
        net.learn(net.previous)
        hashes = [
            Decoder.hash(net, x.key, salt << 8 | i) for i, x in enumerate(net.recipe.contexts)
        ]
        step = net.previous = net.read_inputs(kind & 1, hashes)
        step.inputs.append((guess, zeros(), confidence))
        net.mix(step, kind)
        for depth in range(4):
            node = 2 * node + self.bits.bit(int(step.p[node] * 65534 + 1))
            if depth % 2:
                self.bits.renormalise()
        step.symbol = node - 16
        return step.symbol

    def below(self, z, s):
        n = self.n
        sine = z / np.sqrt(z * z + (np.sqrt(s) * n.core + s * s * n.width))
        c2 = 1 - sine * sine
        return sine * ((c2 * (0.75 * n.far_tail * n.tail) + n.tail) * c2 + 1)

    def refined_step(self, guess, inputs, biases, *arguments):
        n, sums = self.n, [self.biases[each].copy() for each in biases] + [0, 0]
        for i in range(48):
            sums[i % 4] += self.rows[:, i] * inputs[i]
        h = sums[0] + sums[1] + (sums[2] + sums[3])
        hidden = clamp(np.maximum(h, h * 0.125), 16)
        terms = sum(hidden[:, None] * self.heads)
        for _ in range(4):
            terms = terms[:, ::2] + terms[:, 1::2]
        guess = clamp(guess + terms[:, 0], 24)
        p = 1 / (((guess * -(2**23)).astype(np.int32) + 0x3F800000).view(real) + 1)
        symbol, b = self.step(guess, *arguments), 0
        pace = 1 + real(n.boost) * n.boost_steps / (n.boost_steps + real(self.firsts))
        for depth in range(4):
            node = 16 + symbol >> 4 - depth
            t = ((symbol >> 3 - depth & 1) - p[node]) * pace
            b += self.heads[:, node] * t
            self.heads[:, node] += hidden * (t * n.head_rate)
        b, self.firsts = clamp(np.where(hidden > 0, b, b * 0.125), 16), self.firsts + 1
        for each in biases:
            self.biases[each] += b * n.place_rate
        self.rows += (b * n.hidden_rate)[:, None] * inputs[:, None]
        return symbol

    def first_symbol(self, o, k, taps, mean, scale, rest):
        n, (v, u), r, own_level = self.n, ORDER[k], o.r[k], level(scale)
        leans = real(n.lean_steps / (float(S[own_level]) + n.lean_floor))
        lean = min(max(int(mean * leans + 128.5), 0), 255)
        signed = real([1, -1] * 8) * (real(lean - 128) / leans)
        b = self.below(real(np.repeat(CLASSES[1:], 2)) - 0.5 - signed, S[own_level])
        masses = np.maximum(np.append([(b[0] + b[1]) * 0.5] * 2, b[2:] - b[:-2]), 0)
        t, guess = 1 + S[level(rest) if k else 63] * n.end_gain, logits(masses + 2**-19)
        odds, goes_on = max(t * t * (t * t) - 1, real(2**-19)), not k or o.zeros > 0
        guess[8] += 20 if goes_on else log2(odds)
        guess[4] += log2(1 + 1 / odds) * goes_on
        places = [(v - 1, u), (v, u - 1), (v - 1, u - 1), (v - 2, u), (v, u - 2), (v, 0), (0, u)]
        inside = [o.values[ORDER.index(x)] if x in ORDER else 0 for x in [*places, ORDER[k - 1]]]
        z = np.append(real(inside), o.others[:, k]) * r
        size = (np.minimum(abs(z), 127) + 0.5).astype(int)
        lengths = [
            x and x.bit_length() + 16 + 16 * (y < 0) for x, y in zip(size.tolist(), z, strict=True)
        ]
        size, surprise = np.where(z < 0, -size, size), level(o.seen) - level(o.expected) + 8
        self.net.features.values[:7] = [
            *map(word, (size[:8], size[8:], lengths[:8], lengths[8:])),
            word([k, v + u, v, u, min(o.zeros, 3), o.zeros > 0, o.nonzeros]),
            word([own_level, level(rest), min(max(surprise, 0), 15), lean, mean + mean]),
            o.history,
        ]
        arguments = 4 * o.c, o.c, 64 * goes_on + (own_level >> 1)
        if not n.units:
            return self.step(guess, *arguments)
        unit = 1 / (scale + 0.125)
        a = real([*o.sources[:, k] * r, o.extras[k] * 4 * r, rest * 0.0625, abs(mean) * 4])
        ratios = clamp(log2([*(a + 0.125) * unit, o.seen / o.expected]), 4)
        t = real([*z[:8], *taps[8:15] * r, mean * 4]) * unit
        sizes = clamp(log2((abs(np.append(z[:8], taps[:8] * r)) + 0.25) * unit) * 0.5, 4)
        sizes[2] = min(o.zeros, 2)
        inputs = np.concatenate([ratios, t / np.sqrt(t * t + 1), sizes])
        return self.refined_step(
            guess, inputs, [64 * o.c + k, (own_level >> 1, goes_on)], *arguments
        )

    def magnitude(self, c, symbol, mean, scale):
        low, high, m = *CLASSES[symbol >> 1 :][:2], -mean if symbol & 1 else mean
        while high - low > 1:
            i, kind = np.arange(16), 1 if high - low <= 16 else 3
            even = i << max((high - low - 1).bit_length() - 4, 0)
            steps = (16 << i) - 16 if [low, high] == CLASSES[-2:] else even
            edges = np.append(np.minimum(low + steps, high), high)
            masses = np.maximum(np.diff(self.below(real(edges) - (m + 0.5), scale)), 0)
            guess = logits(masses + real(np.where(np.diff(edges), 2**-19, 2**-40)))
            salt, confidence = (low << 16 | high) << 2 | c, 32 * kind + (level(scale) >> 1)
            low, high = edges[self.step(guess, 4 * c + kind, salt, confidence) :][:2].tolist()
        return low

    def begin(self, c, q, guides, done, x, y):
        places = (0, -1), (-1, 0), (-1, -1), (1, -1), (0, -2)
        n, w, nw, ne, nn = (done.get((x + right, y + down), OUTSIDE) for right, down in places)

        def between(above, left):
            return (above if y else left) + (left if x else above) >> 1

        o = SimpleNamespace(c=c, q=q, r=1 / q, zeros=0, nonzeros=0, history=0, taps=[])
        o.base, o.guide_dcs = between(n.values[0], w.values[0]), [each[0] for each in guides]
        others = np.array([n.values, w.values, *guides])
        others[:2, 0] = (others[:2, 0] - o.base) * [y > 0, x > 0]
        others[2:, 0] -= list(map(between, n.guide_dcs, w.guide_dcs))
        o.others, (first, second) = real(others), abs(real(others[2:])) * real([[0.125], [1]])
        o.sources = real(
            [
                *(q, n.sizes, w.sizes, (nw.sizes + ne.sizes) * 0.5),
                *(n.blurred, w.blurred, (nw.blurred + ne.blurred) * 0.5, (w.wide + ne.wide) * 0.5),
                *(first, second, nn.sizes, [sum64(first + second) * 2**-8] * 64),
            ]
        )
        o.edges = np.hstack([n.edges[:, 8:12], w.edges[:, 12:], zeros(8)[:, 8:]])
        self.add(o, 0, real(o.base))
        o.sums, o.values = sum(o.sources * self.near[c]), np.zeros(64, int)
        o.products = (n.products + w.products) * self.n.slope_share + TINY
        o.squares = (n.squares + w.squares) * self.n.slope_share + TINY
        o.slopes = clamp(o.products / (o.squares + self.n.slope_damping), 4)
        o.seen, o.expected, (o.sizes, o.errors, o.extras) = (
            real(1),
            real(1),
            np.zeros((3, 64), real),
        )
        return o

    def add(self, o, k, value):
        o.edges[U[k], np.r_[0:4, 8:12]] += EDGE[V[k]] * value
        o.edges[V[k], np.r_[4:8, 12:16]] += EDGE[U[k]] * value

    def learn(self, o, k, difference, mean, scale, sampled):
        n, e, q, taps, fit = self.n, real(o.values[k]), o.q[k], o.taps[k], self.fits[o.c, k]
        miss = abs(real(difference) - mean)
        error, share = max(min(miss, miss + miss - 1), real(0)), 1 / (scale + 1)
        o.errors[k] = error * q
        o.sizes[k] = o.errors[k] + (abs(e) - o.errors[k]) * (n.value_share if k else 0)
        o.sums[k + 1 :] += self.own[o.c, k, k + 1 :] * o.sizes[k]
        o.seen = error * share + (o.seen * (1 - n.surprise_fading) + 0.0625)
        o.expected = scale * share + (o.expected * (1 - n.surprise_fading) + 0.0625)
        difference *= k > 0
        o.zeros = o.zeros + 1 if k and not difference else 0
        o.nonzeros, o.history = (
            o.nonzeros + bool(difference),
            scramble(o.history + difference + 65536),
        )
        self.add(o, k, e)
        o.slopes = clamp(o.products / (o.squares + n.slope_damping), 4)
        w = 1 / ((scale * scale + n.least_damping + miss * miss * n.error_damping) * (q * q))
        o.products += o.others[:, k] * (w * e)
        o.squares += o.others[:, k] * o.others[:, k] * w
        if fit.count < n.fit_start or sampled:
            fit.count += 1
            fit.t = fit.t * (1 - n.fit_fading) + (taps * w * e + TINY)
            fit.c = fit.c * (1 - n.fit_fading) + (taps * w * taps[:, None] + TINY)
            for i in 2 * fit.count & 15, 2 * fit.count + 9 & 15:
                rest = fit.t[i] - total(fit.c[i] * fit.w) - n.ridge * fit.w[i]
                fit.w[i] = clamp(fit.w[i] + rest / (fit.c[i, i] + n.ridge), 16)

    def end(self, o):
        n, p, count = self.n, o.sums + o.extras, len(o.taps)

        def trained(weights, t):
            return np.clip(weights + (weights + n.least_step) * t, 2**-14, 8)

        rate = n.scale_rate + n.scale_boost / (1 + real(self.blocks[o.c]) / n.scale_blocks)
        soft, used = p + o.q * n.softness, o.sizes > 0
        g = np.minimum(o.errors - p, soft * 4) * rate / (soft * p)
        self.near[o.c] = trained(self.near[o.c], g * o.sources)
        self.own[o.c, used] = trained(self.own[o.c, used], g * o.sizes[used, None])
        self.edge[o.c, :count] = trained(
            self.edge[o.c, :count], abs(real(o.taps)) * g[:count, None]
        )
        o.blurred = sum(BLUR * o.sizes[:, None])
        o.wide = o.sources[7] + (o.sizes - o.sources[7]) * n.wide_share + TINY
        o.values[0] += o.base
        self.blocks[o.c] += 1

    def block(self, c, q, guides, done, x, y):
        o, found = self.begin(c, q, guides, done, x, y), []
        for k, (v, u) in enumerate(ORDER):
            edges = [*o.edges[u, :4] * (y > 0), *o.edges[v, 4:8] * (x > 0)]
            o.taps.append(taps := real([*edges, *o.others[:, k], *o.others[:, k] * o.slopes]))
            mean, centre = total(taps * self.fits[c, k].w) * o.r[k], 0
            if not k:
                mean = clamp(mean + real(o.base) * o.r[0], 2**15)
                centre = int(mean + 32768.5) - 32768
                mean -= centre
            o.extras[k] = total(abs(taps) * self.edge[c, k])
            scale, rest = (
                (o.sums[k] + o.extras[k]) * o.r[k],
                sum64(o.sums * o.r * (np.arange(64) > k)),
            )
            symbol = self.first_symbol(o, k, taps, mean, scale, rest)
            if k and not symbol:
                break
            difference = self.magnitude(c, symbol, mean, scale) * (-1) ** symbol
            found.append((centre + difference + 32768) % 65536 - 32768)
            o.values[k] = found[-1] * int(q[k]) - (0 if k else o.base)
            self.learn(o, k, difference, mean, scale, not (x + 3 * y) % self.n.fit_period)
        self.end(o)
        done[x, y] = o
        return found

    def strip(self, columns, rows, components):
        planes = []
        for c, (across, down, q) in enumerate(components):
            planes.append({})
            done = {}
            for y, x in np.ndindex(rows * down, columns * across):
                guides = np.zeros((2, 64), real)
                for rank, source in enumerate((0, c - 1)[:c]):
                    (a, odd), (b, uneven) = map(divmod, components[source][:2], (across, down))
                    for i, j in np.ndindex(b, 0 if odd or uneven else a):
                        for n, value in enumerate(planes[source][x * a + j, y * b + i]):
                            factors = shrink(b, i, V[n], V) * shrink(a, j, U[n], U)
                            guides[rank] += factors * (real(value) * components[source][2][n])
                planes[c][x, y] = self.block(c, q, clamp(guides, 2**23).astype(int), done, x, y)
        return [block for plane in planes for block in plane.values()]


def decode_payload(payload):
    """The values of each block of each strip."""
    reader, headers, value_count = Reader(payload), [], 0
    mixer, stored, numbers = reader.recipe(), reader.varint(), SimpleNamespace()
    for i, (name, default, _, _, unit) in enumerate(NUMBERS):
        setattr(numbers, name, (reader.varint() if stored >> i & 1 else default) / unit)
    for _ in range(reader.varint()):
        columns, rows, components = reader.varint(), reader.varint(), []
        value_count += reader.varint()
        for _ in range(reader.varint()):
            form = reader.varint()
            q = components[-1][2] if form & 16 else real([max(x, 1) for x in reader.take(64)])
            components.append(((form >> 2 & 3) + 1, (form & 3) + 1, q))
        headers.append((columns, rows, components or headers[-1][2]))
    model = Model(mixer, numbers, value_count, reader.rest())
    return [model.strip(*each) for each in headers]
