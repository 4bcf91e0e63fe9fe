"""The one error that users are meant to see."""


class UserError(ValueError):
    """A mistake that the user can fix. Commands print its message without a traceback."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with this message unless the condition holds."""
    if not condition:
        raise UserError(message)
