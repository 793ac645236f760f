"""The section "Features" of docs/format/mixing.md, for the reference decoder."""

import string

ONES = 2**64 - 1
# fmt: off
(BYTES, OLDER, CLASSES, WORD, WORD1, WORD2, TOKEN, MARKS, NUMBER, PLACE, FIELD, FIELD1, SKELETON,
 LINE, NESTING, TAGS, COLUMN, ABOVE, ABOVE2, SAMPLE, BASES, X86, MATCH, STEP, RECALL) = range(25)
(CONTROL, LOWER, UPPER, HIGH, DIGIT, SPACE, NEWLINE, SEPARATOR, QUOTE, STOP, OPEN, CLOSE, COLON,
 DASH, SLASH, OTHER) = range(16)
MEMBERS = [
    map(chr, range(32)), string.ascii_lowercase, string.ascii_uppercase, map(chr, range(128, 256)),
    string.digits, " \t", "\n", ",", '"', ".!?", "([{<", ")]}>", ":=;", "-_'", "/\\",
]
# fmt: on
CLASS_OF = dict.fromkeys(range(256), OTHER)
CLASS_OF |= {ord(member): k for k, members in enumerate(MEMBERS) for member in members}


def opcodes(low_bits, listed):
    found = {opcode for opcode in range(0x40) if opcode & 7 in low_bits}
    for each in listed.split():
        ends = [int(end, 16) for end in each.split("-")]
        found.update(range(ends[0], ends[-1] + 1))
    return found


WITH_MODRM = opcodes(
    [0, 1, 2, 3],
    "62-63 69 6B 80-8F C0-C1 C6-C7 D0-D3 D8-DF F6-F7 FE-FF 110-12F 140-17F 190-1C7 1D0-1FF",
)
OPERAND_BYTES = {
    4: opcodes([5], "68-69 81 A0-A3 A9 B8-BF C7 E8-E9 180-18F"),
    2: {0xC2},
    1: opcodes([4], "6A-6B 70-80 82-83 A8 B0-B7 C0-C1 C6 E0-E7 EB 170-173 1BA 1C2 1C4-1C6"),
}


def level(x, *listed):
    return sum(each <= x for each in listed)


def scramble(x):
    p = x * 0x9E3779B97F4A7C15 & ONES
    return p ^ p >> 32


def chain(h, b):
    return scramble(h + b + 1)


def back(history, p, d):
    return int.from_bytes(history[max(p - d, 0) :][:8], "little")


class Features:
    """Values are kept as unsigned 64-bit numbers."""

    def __init__(self, recipe):
        self.values, self.classes = [0] * 32, CLASS_OF | dict(recipe.classes)
        self.stride, self.sample_bytes = recipe.stride, recipe.sample_bytes

    def update(self, history):
        b, position, stride = history[-1], len(history), self.stride
        k, old, new = self.classes[b], self.values, self.values.copy()
        new[BYTES] = old[BYTES] << 8 | b
        new[OLDER] = old[OLDER] << 8 | old[BYTES] >> 56
        if k == DIGIT or k != old[CLASSES] & 15:
            new[CLASSES] = old[CLASSES] << 4 | k
        if k in (LOWER, UPPER, HIGH):
            new[WORD] = chain(old[WORD], b | 32 * (k == UPPER))
        elif old[WORD]:
            new[WORD], new[WORD1], new[WORD2] = 0, old[WORD], old[WORD1]
        new[TOKEN] = 0 if k in (SPACE, NEWLINE, SEPARATOR) else chain(old[TOKEN], b)
        if k == CONTROL or k > SPACE:
            new[MARKS] = old[MARKS] << 8 | b
        v = old[NUMBER] & 0xFFFF
        if k == DIGIT:
            new[NUMBER] = old[NUMBER] - v + (31 * v + b - 47 & 0xFFFF)
        elif v:
            new[NUMBER] = old[NUMBER] << 16
        new[PLACE], field_ends = next_place(old[PLACE], k)
        new[FIELD] = chain(old[FIELD], b)
        if field_ends:
            new[FIELD], new[FIELD1] = 0, old[FIELD]
        if k > DIGIT:
            new[SKELETON] = 0 if k == NEWLINE else chain(old[SKELETON], b)
        new[LINE] = next_line(old[LINE], b, k)
        if k == OPEN:
            new[NESTING] = old[NESTING] << 16 | (new[WORD1] & 0xFF) << 8 | b
        elif k == CLOSE:
            new[NESTING] = old[NESTING] >> 16
        m = new[MARKS] >> 8 * (k > SPACE)
        if b == ord(">") and (history[-2] == ord("/") or m & 0xFFFF == 0x3C2F):
            new[TAGS] = old[TAGS] >> 12
        elif (b == ord(">") or k == SPACE) and m & 0xFF == 0x3C:
            new[TAGS] = old[TAGS] << 12 | new[WORD1] & 0xFFF
        new[COLUMN] = ((old[COLUMN] & 0xFFFF) + 1) % stride | position << 16
        new[ABOVE] = back(history, position, stride + 3)
        new[ABOVE2] = back(history, position, 2 * stride + 3)
        new[SAMPLE] = next_sample(history, self.sample_bytes, stride)
        if k not in (NEWLINE, CONTROL):
            new[BASES] = ((old[BASES] >> 8) << 2 | b >> 1 & 3) << 8 | ((old[BASES] & 3) + 1) % 3
        new[X86] = next_x86(old[X86], b)
        self.values = [value & ONES for value in new]


def next_place(place, k):
    offset, field, quoted, digits = place.to_bytes(4, "little")
    quoted = 0 if k == NEWLINE else quoted ^ (k == QUOTE)
    ends = k == NEWLINE or (k == SEPARATOR and not quoted)
    offset = 0 if ends else min(offset + 1, 255)
    field = 0 if k == NEWLINE else min(field + ends, 255)
    digits = min(digits + 1, 255) if k == DIGIT else 0
    return offset | field << 8 | quoted << 16 | digits << 24, ends


def next_line(line, b, k):
    if k == NEWLINE:
        return line << 24
    if line & 0xFF00 == 0 and k != SPACE:
        line |= b << 8 | (line & 0xFF) << 16
    return line + (line & 0xFF != 0xFF)


def next_sample(history, w, stride):
    position, b = len(history), history[-1]
    high, mask = (position & 1, 0xFFFF) if w % 2 == 0 else (0, 0xFF)

    def v(d):
        return back(history, position - high, d) & mask

    def g(x):
        return (x + 128 - b) >> 8 & 0xFF if high else x & 0xFF

    west, north, nw, ne = v(w), v(stride), v(stride + w), v(max(stride - w, 0))
    blend = (5 * west + 3 * north + 2 * ne - 2 * nw + 4) >> 3
    change = abs(west - nw) + abs(north - nw) + abs(north - ne)
    activity = level(change, 3, 9, 21, 49, 111, 251, 601)
    guesses = west + north - nw, blend, 2 * west - v(2 * w), 2 * north - v(2 * stride)
    low = int.from_bytes(bytes(map(g, guesses)), "little")
    return low | (high | activity << 1 | blend & 0xFF00) << 32


def next_x86(state, b):
    past, phase, left = state >> 8, state >> 4 & 15, state & 15
    if phase == 0 and b == 0x0F:
        phase = 1
    elif phase <= 1:
        opcode = phase << 8 | b
        past = past << 16 | (b ^ 0x9B * phase)
        left = sum(count for count, members in OPERAND_BYTES.items() if opcode in members)
        phase = 2 if opcode in WITH_MODRM else 4
    elif phase == 2:
        mode, base = b >> 6, b & 7
        left += (mode == 1) + 4 * (mode == 2 or (mode == 0 and base == 5))
        past |= b << 8
        phase = 3 if base == 4 and mode != 3 else 4
    elif phase == 3:
        left += 4 * (past & 0xC000 == 0 and b & 7 == 5)
        phase = 4
    else:
        left -= 1
    if phase == 4 and left == 0:
        phase = 0
    return past << 8 | phase << 4 | left
