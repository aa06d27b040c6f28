"""How Parasolve speaks to its user: a log, and the one exception that commands show without a traceback."""

import logging

from configs.secrets import masked

log = logging.getLogger("parasolve")


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""

    def __str__(self) -> str:
        return masked(super().__str__())
