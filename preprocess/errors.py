class InputError(Exception):
    """A fault that the user can mend. The message names the file or setting, and the remedy."""
