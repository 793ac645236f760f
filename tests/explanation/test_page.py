"""The page is small and self-contained, and the data in it stays text."""

import base64
import dataclasses
import io
import re
from html.parser import HTMLParser

import numpy as np
import samples
from pictures import photo, png
from PIL import Image
from weights import tar_of

import kraft
from kraft.explanation import page, pictures, profiles
from kraft.formats import rasters
from kraft.models.costs import Part

MARKUP = '</pre></title></svg><script>alert(1)</script><img src="x" onerror="x">&amp;<!--'
TAGS = """html head meta title style body h1 h2 h3 p div svg line text rect span b i bdi small
table tr td th pre img"""


class Page(HTMLParser):
    def __init__(self, explanation):
        super().__init__()
        self.tags, self.attributes, self.text, self.source = set(), [], "", explanation.to_html()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text

    def images(self):
        sources = [value for name, value in self.attributes if name == "src"]
        assert all(each.startswith("data:image/png;base64,") for each in sources)
        return [Image.open(io.BytesIO(base64.b64decode(each[22:]))) for each in sources]


def test_content_and_names_stay_text():
    text = (MARKUP + " café \x1b[2J\u202e\r\n").encode() + b"\xff" + samples.sentences(9000)
    members = {"<b onclick=x>\x1b[2J": text, '"><u>': png(photo(32, 32))}
    found = kraft.explain(tar_of(members), name=MARKUP + "\x1b[2J\udcff")
    shown = Page(found)
    assert shown.tags <= set(TAGS.split())
    assert not [name for name, _ in shown.attributes if name.startswith(("on", "href"))]
    assert len(shown.images()) == 2
    assert f"{MARKUP} café ·[2J· \n·" in shown.text
    assert "<b onclick=x>\\x1b[2J" in shown.text and '"><u>' in shown.text
    for output in shown.source, str(found):
        assert output.replace("\n", "").isprintable()


def test_the_image_is_shown_beside_its_costs():
    pixels = photo(40, 56)
    found = kraft.explain(png(pixels))
    image, costs = Page(found).images()
    assert np.array_equal(image, pixels)
    by_cost = np.ravel(costs)[found._pictures[0].bits.ravel().argsort()].astype(int)
    assert np.diff(by_cost).min() == 0 and by_cost[-1] - by_cost[0] > 30


def test_the_strips_of_a_large_image_are_one_picture(monkeypatch):
    monkeypatch.setattr(rasters, "_STRIP_BYTES", 6000)
    monkeypatch.setattr(pictures, "_SMALLEST_STRIP", 3000)
    pixels = photo(90, 64)
    (picture,) = kraft.explain(png(pixels))._pictures
    assert (picture.height, np.array_equal(picture.colours, pixels)) == (90, True)


def test_long_text_and_many_images_are_shown_in_part(monkeypatch):
    for module in page, profiles:
        monkeypatch.setattr(module, "EXCERPT_BYTES", 2000)
    monkeypatch.setattr(page, "MAX_PIXELS", 2000)
    text = samples.sentences(100_000)
    shown = Page(kraft.explain(text))
    assert len(shown.source) < 100_000
    assert text[len(text) // 2 + 300 :][:150].decode().replace("\n", " \n") in shown.text
    many = tar_of({f"{seed}.png": png(photo(32, 32, seed=seed)) for seed in range(20)})
    images = Page(kraft.explain(many)).images()
    assert len(images) == 2 * pictures.MAX_PICTURES
    assert sum(each.width * each.height for each in images) <= 2 * 2000


def test_the_costliest_parts_are_shown_and_their_names_stay_text():
    name = "<b onclick=x>\x1b[2J"
    parts = [Part(f"column {bits}", "integers", 4, 8.0 * bits) for bits in range(1000)]
    parts += [Part(name, f"given {name}" * 1000, 3200, 8000.0), Part("empty", "text", 0, 8000.0)]
    found = kraft.explain(b"text")
    found.pieces[0] = dataclasses.replace(found.pieces[0], parts=tuple(parts))
    shown = Page(found)
    assert not [each for each, _ in shown.attributes if each.startswith("on")]
    for output in shown.text, str(found):
        assert output.replace("\n", "").isprintable()
        assert "2.500 bits a row; given <b onclick=x>\\x1b[2J" in output
        assert output.count("onclick") < 10
        assert re.findall(r"column (\d{3})", output) == [str(n) for n in range(962, 1000)]
        assert re.search(rf"\(962 others\)[ -]*{sum(range(962)):,}", output)
    listed = found.to_dict()["pieces"][0]["parts"]
    assert len(listed) == 1002
    assert (listed[1000]["name"], listed[1000]["bits_per_row"]) == (name, 2.5)
