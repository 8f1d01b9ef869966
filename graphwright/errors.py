"""The errors that graphwright reports to its users."""


class GraphwrightError(Exception):
    """Base of every error whose message is meant for the user."""


class ModelError(GraphwrightError):
    """A model file is missing, damaged or breaks the rules of its format."""


class ShapeError(ModelError):
    """The shapes, dtypes or attributes given to an operator do not fit together."""


class UnsupportedError(GraphwrightError):
    """The model is valid, but graphwright or the chosen target cannot express it."""


class InputError(GraphwrightError):
    """The data or the options given for a model do not suit it."""


class OutputError(GraphwrightError):
    """The result cannot be written where it was asked for, or would destroy something there."""


class PluginError(GraphwrightError):
    """A plug-in cannot be run, or one of its definitions fails."""


class MismatchError(GraphwrightError):
    """Two models were run on the same inputs, and their results differ."""


def describe(error: BaseException) -> str:
    """The message of an error, after its class unless it is one of ours."""
    kind = "" if isinstance(error, GraphwrightError) else f"{type(error).__name__}: "
    return kind + str(error).strip()
