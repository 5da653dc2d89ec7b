"""The error that the command line shows as one message instead of a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause, the place and, where there is one, the fix."""
