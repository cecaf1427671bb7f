"""What the store remembers of a step that has run, here or elsewhere."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from envlock.base import report
from envlock.context import Context
from envlock.store import records
from envlock.store.contents import tree_name
from envlock.store.listing import FIXED_TIME, encode_listing, read_chunks, write_file
from envlock.store.store import ObjectKind, Store
from envlock.store.substitutes import StepResult

_LEVELS = ("none", "landlock", "bubblewrap")


def result_name(key: str) -> str:
    return ObjectKind.STEP.named(key)


def failed_name(key: str) -> str:
    """That of the folder which a failed run left."""
    return f"failed/{key}"


def log_path(store: Store, key: str) -> Path:
    """That of a step which is running, or failed. Once it passes, its result holds the log."""
    return store.path(f"logs/{key}")


def weakest_sandbox(results: Iterable[StepResult]) -> str:
    return min((result.sandbox for result in results), key=_strength, default=_LEVELS[-1])


def _strength(level: str) -> int:
    return _LEVELS.index(level) if level in _LEVELS else 0


def is_confined_enough(context: Context, result: StepResult, needed: Iterable[StepResult] = ()) -> bool:
    """What ran here under a weaker sandbox than the settings now ask for runs again, if that would help."""
    asked = context.settings.build.sandbox
    least = min(_strength("landlock" if asked == "auto" else asked), _strength(weakest_sandbox(needed)))
    return bool(result.signer) or _strength(result.sandbox) >= least


def stored_result(context: Context, key: str) -> StepResult | None:
    """Its content may not be here. What another project took on trust is not taken for this one."""
    context.store.hold([result_name(key)])
    try:
        record = records.read_record(context.store.path(result_name(key)))
        result = msgspec.json.decode(record.details, type=StepResult)
    except (records.Unreadable, msgspec.DecodeError):
        return None
    for signer in signers_of(result):
        if not context.trusts(signer):
            report.warn(f"the store has outputs signed by {signer}; they are not used, as it is not in trusted-keys")
            return None
    return result if result.key == key else None


def signers_of(result: StepResult) -> list[str]:
    """All whose word it rests on."""
    return [signer for signer in (result.signer, *result.rests_on) if signer]


def store_result(store: Store, result: StepResult, log: Path | None = None, keeps: Iterable[str] = ()) -> None:
    """`keeps` are more objects for gc to keep with it."""
    store.hold([result_name(result.key)])
    with store.scratch() as staged:
        (staged / "files").mkdir(parents=True)
        chunks = read_chunks(log) if log and log.exists() else []
        entry = write_file(f"{staged}/files/log", "log", chunks, False, FIXED_TIME)
        records.write_record(staged, [encode_listing([entry])], [tree_name(result.content), *keeps], result)
        store.discard(result_name(result.key))
        store.publish(staged, result_name(result.key))
