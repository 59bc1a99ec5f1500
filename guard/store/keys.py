"""The key under which a store's digests are made. It is held outside the database.

So a backup gives no way to try guesses at a redacted value. Without the right key a store doesn't
open for deciding: under another, every pot and history key would look unused.
"""

import hmac
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from guard.common.errors import StoreError
from worldstate_providers.exact import encode_normalised

KEY_VARIABLE = "SEALGUARD_STORE_KEY"

_SHORTEST_KEY = 32
_MAKE_ONE = "`openssl rand -hex 32` makes one"


class Keys:
    """Makes a store's digests.

    Release 0.1.0 made them under a salt that its backups hold. They are made so still, and then
    once more under the key, which lets a migration bring the old ones along.
    """

    def __init__(self, salt: bytes, key: bytes | None = None) -> None:
        self.salt, self._key = salt, key

    @classmethod
    def random(cls) -> "Keys":
        """For a store that ends with its process."""
        return cls(secrets.token_bytes(32))

    def digest(self, parts: object) -> str:
        salted = blake2b(encode_normalised(parts), digest_size=20, key=self.salt).hexdigest()
        return self.rekeyed(salted) if self._key else salted

    def rekeyed(self, salted: str) -> str:
        """Today's digest for one of release 0.1.0, which kept only the first 32 digits of some."""
        return blake2b(salted[:32].encode(), digest_size=20, key=self._key or b"").hexdigest()


def lock(settings: Mapping[str, str], key_file: Path | None) -> tuple[dict[str, str], Keys]:
    """The settings of a new store, or of an old one with its salt taken out, and its keys.

    `key_file` is made if it is needed. A store on a server has none.
    """
    salt = bytes.fromhex(settings.get("salt") or secrets.token_hex(32))
    if not (given := _given(key_file)):
        if key_file is None:
            raise StoreError(f"set {KEY_VARIABLE} to the same secret on every node; {_MAKE_ONE}")
        _make(key_file)
        given = _given(key_file)
    if not given or len(given[0]) < _SHORTEST_KEY:
        raise StoreError(f"the store's key needs {_SHORTEST_KEY} characters or more; {_MAKE_ONE}")
    check, pad, key = _derived(given[0], id := secrets.token_hex(16))
    own = {"store_id": id, "key_check": check.hex(), "locked_salt": _xor(salt, pad).hex()}
    return {name: it for name, it in settings.items() if name != "salt"} | own, Keys(salt, key)


def unlock(settings: Mapping[str, str], key_file: Path | None) -> Keys:
    """The keys of a store that `lock` has been through."""
    for secret in (given := _given(key_file)):
        check, pad, key = _derived(secret, settings["store_id"])
        if hmac.compare_digest(check.hex(), settings["key_check"]):
            return Keys(_xor(bytes.fromhex(settings["locked_salt"]), pad), key)
    problem = "the key is not this store's" if given else "the store's key is missing"
    or_file = f", or put back {key_file}" if key_file else ""
    raise StoreError(f"{problem}; set {KEY_VARIABLE} to the one that it was made with{or_file}")


def _given(key_file: Path | None) -> list[bytes]:
    found = [os.fsencode(os.environ.get(KEY_VARIABLE, ""))]
    try:
        with suppress(FileNotFoundError):
            found += [key_file.read_bytes()] if key_file else []
    except OSError as error:
        raise StoreError(f"can't read the store's key {key_file}: {error.strerror}") from None
    return list(filter(None, map(bytes.strip, found)))


def _make(key_file: Path) -> None:
    """The caller holds the database's lock. The key is on disk, whole, before anything needs it."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=key_file.parent, prefix=key_file.name)
        with os.fdopen(descriptor, "w") as file:
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(descriptor)
        Path(draft).replace(key_file)
        if os.name == "posix":
            os.fsync(folder := os.open(key_file.parent, os.O_RDONLY))
            os.close(folder)
    except OSError as error:
        raise StoreError(f"can't write the store's key {key_file}: {error.strerror}") from None


def _derived(secret: bytes, store_id: str) -> list[bytes]:
    """What shows that the secret is right, what hides the salt, and the key of the digests."""
    uses = ("check", "salt", "digests")
    return [hmac.digest(secret, f"{use} {store_id}".encode(), "sha256") for use in uses]


def _xor(first: bytes, second: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(first, second, strict=True))
