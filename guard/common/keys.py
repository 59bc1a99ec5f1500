"""Ed25519 keys, for seals, claims and audit checkpoints: a PEM file and a one-line public key."""

import base64
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from guard.common.errors import InvalidInputError, TextError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import (
        Ed25519PrivateKey,
        Ed25519PublicKey,
    )

_PREFIX = "ed25519:"
_PUBLIC_KEY = re.compile(rf"{_PREFIX}[A-Za-z0-9_-]{{42}}[AEIMQUYcgkosw048]")
_PRIME = 2**255 - 19
_OF_ORDER_EIGHT = 0x5FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826


def check_public_key(line: str) -> None:
    if not _PUBLIC_KEY.fullmatch(line):
        raise TextError("not a public key", "`guard seal keygen` prints one: ed25519:...")


def _is_forgeable(line: str) -> bool:
    """Whether anybody can sign for a key, as for the placeholder that is all zeros."""
    y = int.from_bytes(_raw(line), "little") % 2**255 % _PRIME
    return min(y, _PRIME - y) in (0, 1, _OF_ORDER_EIGHT)


def _raw(line: str) -> bytes:
    return base64.urlsafe_b64decode(line[len(_PREFIX) :] + "=")


def public_key(line: str) -> "Ed25519PublicKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    check_public_key(line)
    if _is_forgeable(line):
        raise TextError("anybody can sign for this key", "`guard seal keygen` makes a real one")
    return Ed25519PublicKey.from_public_bytes(_raw(line))


def is_signature(key: str, signature: bytes, message: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        public_key(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


class SigningKey:
    """A private key. Whoever holds it can issue seals, so keep it where no agent can read."""

    def __init__(self, key: "Ed25519PrivateKey") -> None:
        self._key = key

    @classmethod
    def generate(cls) -> "SigningKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SigningKey":
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            key = load_pem_private_key(Path(path).read_bytes(), password=None)
        except OSError as error:
            raise InvalidInputError(f"can't read the key {path}: {error.strerror}") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise InvalidInputError(f"{path} is not an unencrypted Ed25519 private key in PEM form")
        return cls(key)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never overwritten."""
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(self.pem())
        except OSError as error:
            raise InvalidInputError(f"can't write the key {path}: {error.strerror}") from None

    def pem(self) -> bytes:
        from cryptography.hazmat.primitives import serialization as formats

        return self._key.private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
        )

    @property
    def public_key(self) -> str:
        """The line that goes under a policy's `seal_keys`."""
        raw = self._key.public_key().public_bytes_raw()
        return _PREFIX + base64.urlsafe_b64encode(raw).decode().rstrip("=")

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)
