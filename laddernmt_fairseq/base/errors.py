"""The one error that users are meant to see."""


class UserError(ValueError):
    """A mistake that the user can mend. Commands print its message without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
