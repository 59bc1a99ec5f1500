"""Replays a whole log. One process reads it, and once that takes long, every core decides."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from msgspec import Struct

from guard.audit.artifacts import Artifacts, first_line, kept_artifacts
from guard.audit.checkpoints import Checkpoint
from guard.audit.records import Entry, Fault, Record, Report, artifacts_named
from guard.audit.replay import Replayed, Replayer
from guard.audit.verification import Checked, Pass
from guard.common.errors import GuardError
from guard.common.wording import counted
from guard.runtime.listings import NotLoggedError
from worldstate_providers.exact import dumps, reload

_ALONE_SECONDS = 0.5
"""About what it takes to start another process."""
_BATCH_RECORDS = 500
_BATCH_BYTES = 1024 * 1024

_Place: TypeAlias = tuple[int, str]
"""A record's seq, and how a fault names it."""

_sent: dict[tuple[str, str], Any] = {}
"""In a worker, what the batch at hand refers to."""


class _Batch(Struct):
    places: list[_Place] = []
    names: set[tuple[str, str]] = set()
    texts: list[str] = []
    size: int = 0


def replay(
    items: Iterable[Entry | Fault],
    report: Report,
    *,
    keys: Collection[str] = (),
    kept: Iterable[Checkpoint] = (),
    strict: bool = False,
) -> Checked:
    run, caveats, reproduced = Pass(report, keys, kept, strict), Counter[str](), 0
    with kept_artifacts() as artifacts:
        for (seq, where), replayed in _replayed(_cases(run, artifacts, items), artifacts):
            if replayed.fault:
                run.report(Fault(where, *replayed.fault))
            reproduced += not replayed.fault
            if replayed.caveats:
                caveats.update(replayed.caveats)
            if replayed.is_measured_otherwise:
                run.measured_otherwise.append(seq)
    found = run.finish()
    found.notes += [f"{counted(number, 'decision')} {said}" for said, number in caveats.items()]
    found.reproduced = reproduced
    return found


def _cases(
    run: Pass, artifacts: Artifacts, items: Iterable[Entry | Fault]
) -> Iterator[tuple[Entry, Record]]:
    """Each decision, with the earlier calls that it lists in their places."""
    for entry in artifacts.decisions(run.over(items)):
        try:
            case = artifacts.case(entry.record)
        except NotLoggedError as error:
            run.lacks(entry, error)
        except Exception as error:  # A forged case can fail in any way at all.
            run.report(entry.fault("can't be replayed", first_line(error)))
        else:
            yield entry, {**entry.record, "case": case}


def _replayed(
    cases: Iterator[tuple[Entry, Record]], artifacts: Artifacts
) -> Iterator[tuple[_Place, Replayed]]:
    """In the log's order."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    replayer, until = Replayer(artifacts.content), time.monotonic() + _ALONE_SECONDS
    for entry, record in cases:
        yield (entry.seq, entry.where), replayer.replay(record)
        if cores > 1 and time.monotonic() > until:
            break
    else:
        return
    waiting = deque[tuple[list[_Place], Future[list[Replayed]]]]()
    # Forking would copy the reader's open databases.
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), _start_worker)
    try:
        for batch in _batches(cases):
            contents = _needed(batch.names, artifacts)
            waiting.append((batch.places, pool.submit(_replay_batch, batch.texts, contents)))
            while waiting and (len(waiting) > 2 * cores or waiting[0][1].done()):
                places, future = waiting.popleft()
                yield from zip(places, future.result(), strict=True)
        for places, future in waiting:
            yield from zip(places, future.result(), strict=True)
    except BrokenProcessPool:
        raise GuardError("a process that was replaying the log has been killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(cases: Iterator[tuple[Entry, Record]]) -> Iterator[_Batch]:
    batch = _Batch()
    for entry, record in cases:
        batch.places.append((entry.seq, entry.where))
        batch.names.update(artifacts_named(entry))
        batch.texts.append(text := dumps(record))
        batch.size += len(text)
        if len(batch.texts) >= _BATCH_RECORDS or batch.size >= _BATCH_BYTES:
            yield batch
            batch = _Batch()
    if batch.texts:
        yield batch


def _needed(names: set[tuple[str, str]], artifacts: Artifacts) -> dict[tuple[str, str], Any]:
    outlines = (artifacts.outline(name) for kind, name in names if kind == "outline")
    found = {}
    for name in names | {("programs", each["programs"]) for each in outlines}:
        with suppress(NotLoggedError):
            found[name] = artifacts.content(*name)
    return found


def _start_worker() -> None:
    """A worker ends without a word on Ctrl-C, and with its parent however that ends."""

    def end_with(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    gc.freeze()  # Or each full collection goes through every module again.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with, args=[multiprocessing.parent_process()], daemon=True).start()


@cache
def _workers_replayer() -> Replayer:
    return Replayer(lambda kind, name: _sent[kind, name])


def _replay_batch(texts: list[str], contents: dict[tuple[str, str], Any]) -> list[Replayed]:
    _sent.clear()
    _sent.update(contents)
    return [_workers_replayer().replay(reload(text)) for text in texts]
