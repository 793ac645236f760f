"""The recipes that the encoder chooses from. They travel in the archive, so they may change freely.

Each kind of content lists its contexts, selectors and matches from the most useful down, and a
level takes the first few. The notation is that of `kraft.models.mixing.notation`.
"""

import functools
from collections.abc import Hashable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from kraft.encoder.levels import MixingEffort
from kraft.models.mixing.notation import parse_recipe
from kraft.models.mixing.presets import PRESETS, SMALL_BINARY, SMALL_TEXT
from kraft.models.mixing.recipe import Recipe


class Content(Enum):
    PROSE = "prose"
    MARKUP = "markup"
    LOG = "log"
    TABLE = "table"
    DNA = "dna"
    RECORD = "record"
    BINARY = "binary"
    """Binary data without rows: databases, fonts, object files."""
    X86 = "x86"
    RASTER = "raster"
    BITMAP = "bitmap"
    """Rows of one bit a pixel: scans and faxes."""
    DENSE = "dense"
    """Text that is close to noise: base64, proteins."""
    PACKED = "packed"
    """What another compressor has left."""


TEXT_CONTENTS = {Content.PROSE, Content.MARKUP, Content.LOG, Content.TABLE, Content.DNA}

_FASTEST: dict[Content, dict[str, Any]] = {
    Content.PROSE: {"contexts": "word+bytes:ff bytes:ffffff/12", "selectors": ""},
    Content.MARKUP: {"contexts": "word+bytes:ff/0 bytes:ffffff classes:ffffffffff"},
    Content.X86: {"contexts": "x86:ffffff bytes:ffff"},
    Content.RASTER: {"contexts": "sample:f0000fc00 sample:1ff000000", "selectors": ""},
    Content.RECORD: {
        "contexts": "bytes:ffff column:ffff+above:ff000000",
        "matches": "bytes:ffffffff00/0/16",
    },
    Content.BINARY: {"contexts": "bytes:ffff bytes:e0e0e0e0"},
    Content.DNA: {"contexts": "bases:ff03+bytes:20/100 line:ff/200", "selectors": ""},
}
"""For the fastest effort, since the best few keys are not the start of the best many."""

_LOOSEST_GATE = 28000
"""Beyond this, so many flags are misses that the gate saves no more time."""
_TEXT_NUMBERS = {"start_weight": 24, "bias_rate": 220}
_BINARY_NUMBERS = {"start_weight": 17, "vote_rate": 480, "inverse_rate_linear": 7, "gate_length": 1}
"""Binary data keeps changing, so what came last counts for more than in text."""


class Template(NamedTuple):
    contexts: str
    selectors: str
    matches: str
    gate: str
    own_rate: int = 700
    own_boost: int = 800
    set_rate: int = 2400
    """The learning rates of all the weights together. Content that never changes wants low ones."""
    numbers: Mapping[str, int] = {}
    """Other fields of the recipe."""
    more_contexts: int = 0
    """Some kinds need more contexts than the level's, and others gain little from the last."""
    more_matches: int = 0
    gate_factor: int = 1
    """Where a byte takes two steps, the gate saves more time for the same bits."""


TEMPLATES = {
    Content.PROSE: Template(
        contexts="""
            word+classes:f bytes:ffffffff bytes:ffff line:ff+classes:f/24 bytes:e0e0ffffff/12
            word+word1+classes:f bytes:ff classes:ffffff bytes:ffffff bytes:ffffffffffff
            word+word1+word2 nesting:ff+word word+classes:ffff number:ffff0000ffff+marks:ff
            classes:ffffffffff word+word2+bytes:ff word1+bytes:ff - bytes:ffffffffff bytes
            bytes:ff00ff match:ff+word word+marks:ffff [bytes:ffff]:ffff+bytes:ff token
        """,
        selectors="""
            step:f00000008+bytes:e0 classes:ffff bytes:ff bytes:ff00 step:ff nesting:ff+classes:f
            step:ff000000000
        """,
        matches="bytes:ffffffffffff/6/32 bytes+older:ffff/11/32 bytes:ffffff/4/8",
        gate="bytes:ffffff+match:ff",
        own_rate=300,
        set_rate=550,
        numbers=_TEXT_NUMBERS,
        more_contexts=1,
    ),
    Content.MARKUP: Template(
        contexts="""
            word+bytes:ff/0 bytes:ffffff classes:ffffffffff [bytes:ffff]:ffff+bytes:ff word+word1
            tags:ffffff+word+marks:ff/0 word+word2+bytes:ff bytes:ffff line:ff+bytes:ff
            classes:ffffff bytes:ffffffff marks:ffffffff+classes:f bytes:ff
            [line:ff]:3000000ff+bytes:ff word+classes:ffff - bytes:ffffffffffff line:ffff00+word
            token nesting:ffff+word+classes:f match:ff+bytes:ff bytes:ffffffffff bytes
            word+word1+word2 token+marks:ffff [bytes:ff]:ffff+bytes:ff [bytes:ffffff]:ffff
            [word]:ffffff+classes:f number:ffff0000ffff+marks:ff skeleton+word
            [skeleton]:ffff+classes:f match:ff00ff+classes:f match:ff+word
            line:ff00ff00ff00+classes:ff nesting:ffffffff+bytes:ff word1+bytes:ff bytes:ffff00
            marks:ffffffffffff+word tags:fff+marks:ffff+word [word1+word]:ffff+bytes:ff
        """,
        selectors="""
            classes:fff bytes:ff nesting:ff+classes:f step:3f00000000 step:ff match:ff+classes:f
            step:ff000000000
        """,
        matches="""
            bytes:ffffffffff/5/32 bytes+older:ffffffff/12/32 bytes:ffffff/3/8
            word+word1+bytes:ff/3/32
        """,
        gate="bytes:ffffff+match:ff",
        own_rate=620,
        set_rate=1000,
        numbers=_TEXT_NUMBERS | {"vote_rate": 190, "inverse_rate_linear": 7},
    ),
    Content.LOG: Template(
        contexts="""
            [bytes:ffffff]:ffff [skeleton+place:ff000000]:3000000ff+classes:ffff token/0
            [place:ffff]:3000000ff+place:ffff word+word2+bytes:ff bytes:ffffffffffff/0
            match:ff+bytes:ff [skeleton+place:ff000000]:ffff+place:ff000000
            [place:ffff]:ffffff+place:ff00 word+place:ff00 field+field1 word+marks:ffffff
            classes:ffffffffff bytes:ffffffff word+[word]:ffff bytes+older:ffffffff
            [bytes:ffff]:ffff+bytes:ff match:ff+bytes:ffff number:ffff+marks:ffff word+bytes:ff
            skeleton+word+number:ffff number:ffffffff+classes:f field+field1+place:ff00 bytes:ff
        """,
        selectors="""
            skeleton classes:ff step:ff word1:3f+classes:f place:ff00 nesting:ff+classes:f
        """,
        matches="""
            bytes+older:ffff/10/32 bytes:ffffff/4/8 bytes:ffffffff/4/24
        """,
        gate="place:ffff+match:ff",
    ),
    Content.TABLE: Template(
        contexts="""
            bytes:ffffffff/0 [place:ffff]:3000000ff+place:ffff bytes:ffff field+place:ff00/0
            classes:ffffffffff/0 bytes/0 word+place:ff00 skeleton+bytes:ff
            field+place:ff00+[field+place:ff00]:ffff bytes+older:ffffffff bytes:ffffffffffff
            bytes:ff [bytes:ffffff]:ffff place:ff00+bytes:ffffff marks:ffffffff+token
            [place:ffff]:ffffff+place:ff00 field+field1+place:ff00 classes:ffffff
            word+word1+bytes:ff [skeleton+place:ff000000]:3000000ff+classes:ffff
            [place:ffff]:ff+field word+bytes:ff place:ffff+bytes:ff
        """,
        selectors="place:ffff classes:ff place:ff00 step:ff classes:fff",
        matches="bytes+older:ffff/10/32 bytes:ffffffffffff/7/32 bytes:ffffff/4/8",
        gate="place:ffff+match:ff",
    ),
    Content.RECORD: Template(
        contexts="""
            bytes:ffff column:ffff+above:ff000000 bytes:ffffff bytes:ff classes:ffffffff match:ffff
            [bytes:ff]:ffff bytes:ffffffff above:ff000000+above2:ff000000 [bytes:ffffff]:ffff
            bytes:f0f0f0f0 bytes:ffff000000000000 bytes:ff00 word+bytes:ff [bytes:ff]:ffff+bytes:ff
            column:ffff bytes:ffffffffffff above:ff000000+bytes:ff bytes:ffff00 bytes:ffff0000
            column:30000+bytes:ff000000 [bytes:ffff]:ffff+bytes:ff - word+word1 bytes:ffffffffff
            classes:ffffff bytes:ff0000 bytes:ff000000 bytes:ffff00000000 older:ffff0000
            bytes:ffffff00 match:ff00ff match:ff+bytes:ffff [bytes:ff00]:ffff
            [bytes:ff0000]:ffff+bytes:ff [classes:ffff]:ffff token number:ffff+marks:ffff
            column:70000+bytes:ff00000000000000 bytes:c0c0c0c0c0c0c0ff
        """,
        selectors="""
            step:ff bytes:e0e0e0 bytes:ff0000 classes:ff step:3f00000000 column:ffff bytes:ff
        """,
        matches="""
            bytes:ffffffffff/5/32 bytes:ffffff00/0/16 bytes:ff00ff00ff/0/6
            bytes+older:ffffffff/12/32
        """,
        gate="bytes:ffff+match:ff",
        own_rate=480,
        own_boost=2000,
        set_rate=2000,
        numbers=_BINARY_NUMBERS | {"vote_rate": 200},
        more_contexts=1,
        more_matches=1,
        gate_factor=2,
    ),
    Content.BINARY: Template(
        contexts="""
            bytes:ffff bytes:e0e0e0e0 [bytes:ff]:ffff bytes:ffffffff match:ffff bytes:ff
            word+bytes:ff bytes:ffffff column:10000+bytes:ff00 [bytes:ffffff]:ffff bytes:ffff00
            bytes:ffffffffffff column:30000+bytes:ff000000 bytes:f0f0f0f0 [bytes:ff]:ffff+bytes:ff
            word+word1 bytes:ffff0000 match:ff+bytes:ff [bytes:ffff]:ffff+bytes:ff - classes:ffffff
            bytes:ffff000000000000 [bytes:ff]:ffffff bytes:ff00ff bytes:ffffffffff bytes:ff00
            bytes:ff0000 bytes:ff000000 bytes:ffff00000000 older:ffff0000 bytes:ffffff00
            match:ff00ff match:ff+bytes:ffff [bytes:ff00]:ffff [bytes:ff0000]:ffff+bytes:ff
            [classes:ffff]:ffff classes:ffffffffff token number:ffff+marks:ffff
            column:70000+bytes:ff00000000000000 bytes:c0c0c0c0c0c0c0ff
        """,
        selectors="""
            bytes:e0e0+step:8 bytes:ff0000 step:ff step:3f00000000 classes:ff bytes:ff match:ff
        """,
        matches="""
            bytes:ffffffff00/0/16 bytes+older:ffffffff/12/32 bytes:ff00ff00ff/0/6 bytes:ffffff/3/8
        """,
        gate="bytes:ffff+match:ff",
        own_rate=430,
        own_boost=2000,
        numbers=_BINARY_NUMBERS,
        more_contexts=1,
        gate_factor=3,
    ),
    Content.X86: Template(
        contexts="""
            x86:ffffff/0 x86:ff+bytes:ff x86:ffffffffff+bytes:ff bytes:ffff x86:ffffffffff x86:ff
            bytes:ffffffff column:30000+bytes:ff000000 bytes:f0f0f0f0 x86 [x86:ffffff]:ffff+x86:ff
            [x86:ff]:ffff+x86:ff match:ff+x86:ff [bytes:ff]:ffffff bytes:ff00 bytes:ff00ff
            bytes:ffff00000000 bytes:ff bytes:ffffff x86:ff00ffffff bytes:ffffffffffff bytes:ffff00
            x86:ffffff+bytes:ffff word+bytes:ff bytes:ff0000 bytes:ffff0000 bytes:ffffff00
            x86:ffffffffffffff x86:ffff0000ff x86:c7ffc7ffffff x86:ff000000ffffff match:ff+bytes:ff
            match:ff0000+x86:ff [bytes:ffff]:ffff+bytes:ff [x86:ffffffffff]:ffff+x86:ff
            [x86:ffff]:ffffff x86:ff+bytes:ffff column:f0000+x86:ff
        """,
        selectors="x86:c000ff x86:ffff bytes:e0e0e0 step:ff bytes:ff00 step:3f00000000 match:ff",
        matches="x86/0/16 bytes:ffffffffffff/6/32 bytes:ff00ff00ff/0/6 bytes:ffff/2/6",
        gate="x86:ffffff+match:ff",
        own_rate=480,
        set_rate=1500,
        numbers={"start_weight": 21, "guess_logit": 13, "bias_rate": 200, "gate_length": 1},
        more_contexts=-2,
        gate_factor=6,
    ),
    Content.RASTER: Template(
        contexts="""
            sample:f0000fc00 sample:1ff000000 sample:100ff0000 sample:1000000ff sample:1f0f0f000
            bytes:ffff sample:f0000ff00/24 sample:10000fcfc/24
            sample:100000000+above:fc000000+bytes:fc00/24 bytes:ff/24
            sample:100000000+above:fc0000000000/24 sample:ff010000ff00/24 bytes:ffffffff
            sample:100000000+above:ff000000/24 sample:100000000+bytes:ff00/24 column:ffff/24
            sample:100000000+above:fc000000+bytes:fc/24
        """,
        selectors="sample:f00000000 sample:ff0100000000 sample:10000f000 step:3f00000000",
        matches="bytes:ff00ff00ff/0/6 bytes:ffffffffffff/6/32",
        gate="bytes:ff+match:ff",
        more_contexts=-1,
    ),
    Content.BITMAP: Template(
        contexts="""
            above:c0ff030000+bytes:03/24 above:80ff010000+above2:ff000000+bytes:01/24
            above:f0000000+above2:f0000000+bytes:07/24 above:e0ff070000+above2:c0ff030000+bytes:0f
            bytes:ff+above:c0000000/24 above:c00f000000+above2:c00f000000/24
            above:ffffff0000+bytes:ff above2:ff000000+bytes:03/24 bytes:ffff
            above:ffffff0000+above2:ffffff0000+bytes:ff column:ffff+above:ff000000
        """,
        selectors="above:81000000+bytes:01 above:ff000000 step:3f00000000",
        matches="above:ffffff0000+above2:ffffff0000+bytes:ffff/1/32",
        gate="above:ffffff0000+bytes:ff+match:ff",
        own_rate=350,
        set_rate=1200,
    ),
    Content.DENSE: Template(
        contexts="bytes:ff/100 line:ff/100 bytes:ffffff",
        selectors="step:70000000f",
        matches="bytes:ffffffff/4/16",
        gate="match:ff",
        own_rate=175,
        set_rate=600,
    ),
    Content.PACKED: Template(
        contexts="bytes:ff/8 bytes:ffff/0 -/24 bytes:ffffff/0",
        selectors="step:f00000000 step:ff",
        matches="bytes:ffffff/3/24 bytes:ffffffffffff/6/32",
        gate="match:ff",
        own_rate=350,
        set_rate=1200,
    ),
    Content.DNA: Template(
        contexts="""
            bases:f03+bytes:20/24 line:ff/200 bases:3ff00+bytes:20/200 bases:3fffff00+bytes:20/24
            bases:303+bytes:20/0 bases:ffffffff00+bytes:20 bases:ffff00+bytes:20/200
            bases:ff03+bytes:20/100 bases:fffffffffff00+bytes:20 bases:3ffffff00+bytes:20 bases:3/0
        """,
        selectors="bytes:20 step:ff line:ff",
        matches="bases:ffffff00/0/12 bases:ffffffffff00/0/32",
        gate="match:ff",
        own_rate=175,
        set_rate=600,
        more_contexts=-2,
    ),
}


def build_recipe(template: Template, *, slot_bits: int, **fields: Any) -> Recipe:
    """The recipe with all of a template's keys, and rates that suit their number."""
    inputs = len(f"{template.contexts} {template.matches}".split())
    selectors = len(template.selectors.split())
    return parse_recipe(
        template.contexts,
        template.selectors,
        template.matches,
        template.gate,
        slot_bits=slot_bits,
        match_bits=slot_bits,
        set_bits=9 + selectors // 2,
        # Every weight moves by the same error, so the more there are, the slower each must learn.
        own_rate=template.own_rate // inputs,
        own_boost=template.own_boost // inputs,
        set_settling=2 + inputs * selectors * 3 // 4,
        set_rate=template.set_rate // max(inputs * selectors, 7),
        **fields | dict(template.numbers),
    )


@functools.cache
def recipe_for(kind: Content, effort: MixingEffort) -> Recipe:
    template = TEMPLATES[kind]

    def first(keys: str, count: int) -> str:
        return " ".join(keys.split()[:count])

    chosen = template._replace(
        contexts=first(template.contexts, max(effort.contexts + template.more_contexts, 2)),
        selectors=first(template.selectors, effort.selectors),
        matches=first(template.matches, effort.matches + template.more_matches),
    )
    return build_recipe(
        chosen._replace(**_FASTEST.get(kind, {})) if effort.fastest_keys else chosen,
        slot_bits=effort.slot_bits,
        gate_length=4,
        recall_bits=min(effort.slot_bits - 4, 16),
        gate_probability=min(effort.gate_probability * template.gate_factor, _LOOSEST_GATE),
    )


_WORDS = {
    Content.MARKUP: "markup or source code",
    Content.LOG: "logs",
    Content.TABLE: "tables",
    Content.DNA: "DNA",
    Content.RECORD: "binary records",
    Content.BINARY: "binary data",
    Content.X86: "x86 code",
    Content.RASTER: "rows of samples",
    Content.BITMAP: "rows of bits",
    Content.DENSE: "dense text",
    Content.PACKED: "near-noise",
}


def recipe_names(effort: MixingEffort) -> dict[Hashable, str]:
    """What each list of contexts is for. An archive holds a recipe, but not its name."""
    return {
        **{recipe_for(kind, effort).contexts: _WORDS.get(kind, kind.value) for kind in Content},
        PRESETS[SMALL_TEXT].contexts: "short text",
        PRESETS[SMALL_BINARY].contexts: "short binary data",
    }
