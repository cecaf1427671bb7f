"""Ed25519 keys, and signatures over what a step gave."""

import base64
import os
from pathlib import Path

import msgspec
from blake3 import blake3
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.inputs.files import KEY_HEADING
from envlock.store.substitutes import StepResult

_PREFIX = "ed25519:"


def _message(result: StepResult) -> bytes:
    return f"envlock step 1\n{result.key}\n{result.content}\n{result.sandbox}\n{int(result.host)}\n".encode()


class Signer:
    def __init__(self, path: Path) -> None:
        data = Path(inputs.expand_user(str(path))).read_bytes()
        self.file_digest = blake3(data).digest()
        try:
            key = serialization.load_pem_private_key(data, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise EnvlockError(f"{path} is not a signing key", "make one with `envlock cache keygen FILE`")
        self._key = key
        self.public = _PREFIX + base64.b64encode(key.public_key().public_bytes_raw()).decode()

    def signed(self, result: StepResult) -> StepResult:
        signature = base64.b64encode(self._key.sign(_message(result))).decode()
        return msgspec.structs.replace(result, signer=self.public, signature=signature, rests_on=())


def generate(path: Path) -> str:
    """Write a new secret key, which only its owner can read, and give the public one."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise EnvlockError(f"{path} is already there", "a key is never overwritten; name another file") from None
    with open(descriptor, "wb") as file:
        file.write(KEY_HEADING + b"\n" + pem)
    return Signer(path).public


def is_authentic(result: StepResult, key: str) -> bool:
    try:
        public = Ed25519PublicKey.from_public_bytes(base64.b64decode(result.signer.removeprefix(_PREFIX)))
        public.verify(base64.b64decode(result.signature), _message(result))
    except (InvalidSignature, ValueError):
        return False
    return result.key == key and not result.rests_on  # Signing clears that field, so it is not the signer's word.
