"""The errors and warnings that unmar raises on purpose."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the way out."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


class DataWarning(UserWarning):
    """Part of the data could not be used; the rest was."""
