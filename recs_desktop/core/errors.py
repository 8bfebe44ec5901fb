"""The base class of errors that the user can correct."""


class UserError(Exception):
    """An error whose message is shown verbatim, so it must name the location and the cause.

    It is never logged, because the message may quote household values.
    """

    is_billing_error = False
    """Set by the pipeline if the error was raised while the dated bills or their weather were processed."""

    def __init__(self, message: str, hint: str = "") -> None:
        """`hint` names the settings of a specification or the command's options that resolve the error.

        It becomes an exception note, which the command line and Python print and the window does not.
        """
        super().__init__(message)
        if hint:
            self.add_note(hint)


def build_cell_error(file_name: str, row: int, column: str, message: str) -> UserError:
    return UserError(f"{file_name}, row {row}, column {column}: {message}")
