"""Errors that are the user's to mend. The command line prints them as one line."""


class UserError(Exception):
    exit_status = 1


class ConfigError(UserError):
    """Starting again will not help. The systemd unit does not restart on this status (EX_CONFIG)."""

    exit_status = 78


class ModelError(ValueError):
    """Readings that cannot be learned, or a model file that cannot be used. The message is meant for the user."""


def unknown_asset(name: str) -> UserError:
    return UserError(f"there is no asset {name!r}; `rbmwatch status` lists them")
