"""The costs of a text under a language model."""

import pytest
from language_models import PROSE

import kraft


def test_the_costs_add_up_and_a_surprise_is_costly(reader):
    model, text = kraft.load_model(reader), PROSE + b"Zq#9"
    found = kraft.explain(text, model=model)
    (piece,) = found.pieces
    assert piece.model == "language model"
    assert found.overhead + piece.cost == len(kraft.compress(text, model=model))
    assert found.bits.sum() == pytest.approx(8 * piece.data)
    assert found.bits[-4:].mean() > 4 * found.bits[:-4].mean()
    assert found.bits[-4:].sum() == pytest.approx(model.costs(text)[-4:].sum(), rel=0.15)
