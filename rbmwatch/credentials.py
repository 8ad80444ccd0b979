"""Who may act on alerts over HTTP: the operator on all of them, and the holder of a link on one, for a while."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from itsdangerous import BadSignature, SignatureExpired, Signer, TimestampSigner

from rbmwatch.clock import DAY
from rbmwatch.errors import UserError

FILE = "operator.secret"
LINK_LIFE = 7 * DAY
_BYTES = 32


class Refusal(UserError):
    """A key that allows nothing."""


class Pass(NamedTuple):
    """What a key allows."""

    alert: str | None  # the one that it is for; the operator's is for all, and for silences too


class Credentials:
    """Owns the secret in the state folder. It is read at each use, so that a new one counts at once."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE

    def ensure(self) -> None:
        """Make the secret if there is none, or if a power cut has left a part of one."""
        with suppress(UserError):
            self._secret()
            return
        self.renew()

    def renew(self) -> None:
        """Void every key that has been given out. The file is written in place, so that it keeps its owner."""
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(secrets.token_hex(_BYTES).encode())
                file.truncate()  # which also flushes
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from None

    def operator_key(self) -> str:
        return self._operator().sign("operator").decode()

    def alert_key(self, alert: str) -> str:
        return self._timed().sign(alert).decode()

    def operator_link(self, page: str) -> str:
        return f"{page}#{urlencode({'key': self.operator_key()})}"

    def alert_link(self, page: str, asset: str, alert: str) -> str:
        """The key is in the fragment, which no browser, proxy or link scanner sends anywhere."""
        return f"{page}#{urlencode({'asset': asset, 'alert': alert, 'key': self.alert_key(alert)})}"

    def read(self, key: str) -> Pass:
        """Raises Refusal unless it is a key of this folder's, and still valid."""
        if self._operator().validate(key):
            return Pass(None)
        try:
            return Pass(self._timed().unsign(key, max_age=int(LINK_LIFE)).decode())
        except SignatureExpired:
            raise Refusal("this link has expired; use that of a newer message, or `rbmwatch link`") from None
        except BadSignature:
            raise Refusal("this link is incomplete or no longer valid; `rbmwatch link` prints one") from None

    def _operator(self) -> Signer:
        return Signer(self._secret(), salt="operator", key_derivation="hmac", digest_method="sha256")

    def _timed(self) -> TimestampSigner:
        return TimestampSigner(self._secret(), salt="alert", key_derivation="hmac", digest_method="sha256")

    def _secret(self) -> bytes:
        try:
            secret = self._path.read_bytes()
        except OSError as error:
            raise UserError(f"cannot read {self._path}: {error.strerror}; `rbmwatch run` makes it") from None
        if len(secret) < 2 * _BYTES or not secret.strip().isalnum():
            raise UserError(f"{self._path} is damaged; `rbmwatch link --new` replaces it")
        return secret
