"""A store's digests. One that covers a redacted value is also put under a key.

The key is held outside the database, so that a backup gives no way to try guesses at the value.
"""

import hmac
import os
import secrets
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from guard.common.errors import GuardError, RefusedError
from guard.common.files import creating
from worldstate_providers.exact import encode_normalised

KEY_VARIABLE = "SEALGUARD_STORE_KEY"

_SHORTEST_KEY = 32


class Key(NamedTuple):
    fingerprint: str
    secret: bytes

    def over(self, salted: str) -> str:
        """Takes a digest and not the data, so that those of release 0.1.0 can be brought along.

        That release kept only the first 32 digits of some.
        """
        if not self.secret:
            return salted
        return blake2b(salted[:32].encode(), digest_size=20, key=self.secret).hexdigest()


NO_KEY = Key("", b"")
"""For what is not secret, and for a store that ends with its process."""


class Keys:
    """The store's salt, and the keys that this process has: the variable's, and the file's."""

    def __init__(self, salt: bytes, file: Path | None) -> None:
        """With no `file`, the store is in memory."""
        self.salt, self.file = salt, file
        self._held = [] if file else [NO_KEY]
        self._spare: list[Key] = []

    @classmethod
    def random(cls) -> "Keys":
        return cls(secrets.token_bytes(32), None)

    def digest(self, parts: object) -> str:
        return blake2b(encode_normalised(parts), digest_size=20, key=self.salt).hexdigest()

    def held(self) -> list[Key]:
        self._held = self._held or self._read()
        return self._held + self._spare

    def named(self, fingerprint: str) -> Key | None:
        if self.file and all(each.fingerprint != fingerprint for each in self._held):
            self._held = self._read()  # It may have been put back meanwhile.
        return next((each for each in self.held() if each.fingerprint == fingerprint), None)

    def lasting(self) -> Key:
        """A key that the next process will have too, made now if there is none."""
        if self.file and not (self.held() and self._held):
            try:
                _make(self.file)
            except OSError as error:
                message = f"can't write {self.file}: {error.strerror}; set {KEY_VARIABLE} instead"
                raise GuardError(message) from None
            self._held = self._read()
        if not self._held:
            raise GuardError(f"{self.file} is empty; remove it, or set {KEY_VARIABLE}")
        return self._held[0]

    def passing(self) -> Key:
        """A key that may end with this process."""
        if not self.held():
            self._spare = [self._derived(secrets.token_bytes(32))]
        return self.held()[0]

    def matches(self, stored: str, salted: str) -> bool:
        """Whether a stored digest is of the same data, under any key at hand or under none."""
        return stored == salted or any(each.over(salted) == stored for each in self.held())

    def missing(self) -> GuardError:
        return GuardError(
            "the store has digests of redacted values under a key that this process lacks; "
            f"set {KEY_VARIABLE} to it, or put back {self.file}"
        )

    def _read(self) -> list[Key]:
        given = [os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip()]
        if 0 < len(given[0]) < _SHORTEST_KEY:
            hint = "`openssl rand -hex 32` makes one"
            raise GuardError(f"{KEY_VARIABLE} needs {_SHORTEST_KEY} characters or more; {hint}")
        with suppress(OSError):
            given += [self.file.read_bytes().strip()] if self.file else []
        return [self._derived(each) for each in given if len(each) >= _SHORTEST_KEY]

    def _derived(self, given: bytes) -> Key:
        name, secret = (hmac.digest(given, use + self.salt, "sha256") for use in (b"name", b"key"))
        return Key(name.hex()[:16], secret)


def shared_key_file() -> Path:
    """For a store on a server. Processes of one user on one machine need no setup."""
    import platformdirs

    return platformdirs.user_data_path("sealguard") / "store.key"


def _make(file: Path) -> None:
    """Of several processes that race, one wins. The key is on disk, whole, before it is used."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(RefusedError), creating(file) as draft:
        draft.write_text(f"{secrets.token_hex(32)}\n")
