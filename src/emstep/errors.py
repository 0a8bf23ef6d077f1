"""The exceptions that emstep raises on purpose."""


class InputError(ValueError):
    """The data or an option cannot be used. The message says what was found, where, and what to try."""


class InvalidParameters(InputError):
    """Parameters lie outside a model's valid region, or give the data zero probability."""


class ObjectiveFell(RuntimeError):
    """A plain EM step lowered the objective, so the model's E-step and M-step do not match."""
