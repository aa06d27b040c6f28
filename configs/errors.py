"""The one exception that commands show as a message instead of a traceback."""

from configs.secrets import masked


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""

    def __str__(self) -> str:
        return masked(super().__str__())
