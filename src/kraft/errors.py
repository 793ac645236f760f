"""The exceptions that kraft raises. A message names the cause and the remedy."""


class KraftError(Exception):
    """The base of every error that kraft raises about data."""


class NotKraftError(KraftError):
    """The input is not in kraft's format."""


class TruncatedError(KraftError, EOFError):
    """The input ends too early."""


class CorruptError(KraftError):
    """The input is damaged."""


class NewerFormatError(KraftError):
    """The input is sound, but it needs a later release of kraft."""


class LimitError(KraftError):
    """The job needs more memory or output than the caller allows."""


class DistributionError(KraftError, ValueError):
    """The numbers given do not describe a probability distribution or a code."""


class SymbolError(KraftError, ValueError):
    """A symbol is not one that its distribution or code can stand for."""


class ModelMismatchError(KraftError):
    """The data needs a model that was not given."""


class TrainingError(KraftError, ValueError):
    """The samples cannot make a model."""


class BaseError(KraftError):
    """The base of a delta is missing, or is not the one that the data needs."""


class LossyError(KraftError):
    """The input has no weights that can be made lossy."""


class ArrayError(KraftError, TypeError):
    """The value is not an array that can be kept whole, or the data does not hold an array."""


class MissingTensorError(KraftError, LookupError):
    """A checkpoint has no tensor of the name that was asked for."""


class NotTarError(KraftError):
    """The data is not a tar, or stops being one."""


class MissingMemberError(KraftError, LookupError):
    """A tar has no file of the name that was asked for."""


class ModelError(KraftError):
    """A language model cannot be found or used."""
