"""Recipes with a one-byte id, for inputs too small to pay for their own. They never change."""

from kraft.models.mixing.notation import parse_recipe

_NUMBERS = {
    "gate_probability": 300,
    "stride": 4,
    "slot_bits": 17,
    "set_bits": 8,
    "own_rate": 70,
    "set_rate": 80,
}

SMALL_TEXT, SMALL_BINARY = 1, 2

PRESETS = {
    SMALL_TEXT: parse_recipe(
        "- bytes:ff bytes:ffff bytes:ffffff bytes:ffffffff word+bytes:ff"
        " word+word1+bytes:ff classes:ffffff [place:ffff]:3000000ff+place:ffff",
        "step:3f00000000 classes:f",
        "bytes:ffffffff/4/24",
        "bytes:ffff+match:ff",
        **_NUMBERS,
    ),
    SMALL_BINARY: parse_recipe(
        "- bytes:ff bytes:ffff bytes:ffffff bytes:ffffffff bytes:ff00"
        " bytes:ffff0000 column:30000+bytes:ff000000 [bytes:ff]:ffff+bytes:ff",
        "step:3f00000000 bytes:e0",
        "bytes:ffffff/3/16",
        "bytes:ffff+match:ff",
        **_NUMBERS,
    ),
}
