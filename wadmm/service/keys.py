"""CURVE keys, which encrypt the service's TCP socket and say who may use it."""

import os
from contextlib import suppress
from pathlib import Path

import zmq
import zmq.auth

from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, writable


def make_keys(name: PathLike) -> tuple[Path, Path]:
    """Write NAME.key, which is public, and NAME.key_secret, which only its owner can read."""
    paths = writable(f"{name}.key"), Path(f"{name}.key_secret")
    if taken := next((path for path in paths if path.exists()), None):
        raise InputError(f"{taken} exists already, and a key is never overwritten")
    os.close(os.open(paths[1], os.O_CREAT | os.O_EXCL, 0o600))
    zmq.auth.create_certificates(paths[0].parent, paths[0].stem)
    return paths


def read_keys(path: PathLike, secret: bool) -> tuple[bytes, bytes]:
    """The public key and, if it is asked for, the secret one."""
    try:
        public, private = zmq.auth.load_certificate(path)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the key {path}: {error}") from None
    if secret and private is None:
        raise InputError(f"{path} holds no secret key: give the .key_secret file")
    if len(public) != 40 or len(private or public) != 40:
        raise InputError(f"{path} is damaged: a key has 40 characters")
    return public, private or b""


class AllowList:
    """The public keys in a folder. It is read at each connection, so they can change at any time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keys(self) -> set[bytes]:
        keys = set()
        for path in self._folder.glob("*.key"):
            with suppress(InputError):
                keys.add(read_keys(path, secret=False)[0])
        return keys

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self.keys()
