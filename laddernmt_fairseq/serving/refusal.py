"""The error that becomes an HTTP answer."""

from http import HTTPStatus

from ..base.errors import UserError


class Refusal(UserError):
    """A request's fault that has a status of its own. Any other `UserError` is answered with 400."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
