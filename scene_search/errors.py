"""Errors whose message is meant for the user."""


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names it and the cause."""


class TellError(ValueError):
    """A `tell` was repeated, foreign or of the wrong length. The strategy is unchanged."""
