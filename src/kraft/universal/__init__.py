"""Universal codes and minimum description length. Every length can be had as a payload."""

from kraft.universal.alphabets import SparseAlphabet
from kraft.universal.classes import Bernoulli, Markov, Multinomial
from kraft.universal.code import Code
from kraft.universal.finite import Mixture, QuantizedTwoPart, TwoPart
from kraft.universal.integers import (
    EliasDelta,
    EliasGamma,
    EliasOmega,
    Fibonacci,
    Golomb,
    IntegerCode,
)
from kraft.universal.nml import NML, nml_complexity
from kraft.universal.pruning import Tree
from kraft.universal.reals import Histogram, RealCode
from kraft.universal.regression import Gaussian, Polynomial
from kraft.universal.selection import (
    Ranking,
    select_histogram_bins,
    select_markov_order,
    select_polynomial_degree,
)
from kraft.universal.sequential import Dirichlet, KrichevskyTrofimov, Laplace, PlugIn, SequentialNML
from kraft.universal.trees import ContextTreeWeighting

__all__ = [
    "NML",
    "Bernoulli",
    "Code",
    "ContextTreeWeighting",
    "Dirichlet",
    "EliasDelta",
    "EliasGamma",
    "EliasOmega",
    "Fibonacci",
    "Gaussian",
    "Golomb",
    "Histogram",
    "IntegerCode",
    "KrichevskyTrofimov",
    "Laplace",
    "Markov",
    "Mixture",
    "Multinomial",
    "PlugIn",
    "Polynomial",
    "QuantizedTwoPart",
    "Ranking",
    "RealCode",
    "SequentialNML",
    "SparseAlphabet",
    "Tree",
    "TwoPart",
    "nml_complexity",
    "select_histogram_bins",
    "select_markov_order",
    "select_polynomial_degree",
]
