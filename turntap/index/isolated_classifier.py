"""Classifies exchanges in a child process, so that one which crashes or stalls the classifier costs only itself.

The child is forked, since a new interpreter would add its start to every command. It is sent all that it needs, closes
every file that it inherited, and never touches SQLite.
"""

import gc
import logging
import os
import pickle
import signal
import socket
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from turntap.index import process_limits
from turntap.index.classifier import Classifier, ClassifierError, ClassifierResult
from turntap.index.set_aside import KILLED, OUT_OF_MEMORY
from turntap.wire.exchange import Exchange

_log = logging.getLogger(__name__)

_TRIES_ALONE = 2
_SILENCE_PER_SECOND = 6  # a child that uses no processor time is given up after this many times its limit
_OUT_OF_MEMORY_STATUS = 3
_MAX_DESCRIPTOR = 1 << 16
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


class IsolatedClassifier:
    """Starts its child when first needed, and another after each failure. Close it to end the child."""

    def __init__(self) -> None:
        self._child: _Child | None = None
        self._last_status = 0  # how the last child ended: its exit status, or minus a signal's number

    def close(self) -> None:
        if self._child:
            child, self._child = self._child, None
            self._last_status = child.stop()

    def classify(self, classifier: Classifier, exchanges: Sequence[Exchange]) -> list[ClassifierResult]:
        """Return a result for each exchange. One that ends the child when alone with it gets an error."""
        results: list[ClassifierResult] = []
        while rest := exchanges[len(results) :]:
            patience = _SILENCE_PER_SECOND * max(map(process_limits.time_limit, rest))
            results += self.classify_until_failure(classifier, rest, patience)
            if len(results) < len(exchanges):
                results.append(self._judge_failure(classifier, exchanges[len(results)], patience))
        return results

    def classify_once(
        self, patience: float, classifier: Classifier, exchanges: Sequence[Exchange]
    ) -> list[ClassifierResult]:
        """Return a result for each exchange, with no second try: those from the first failure on get an error."""
        results = list(self.classify_until_failure(classifier, exchanges, patience))
        return results + [ClassifierError(KILLED) for _ in exchanges[len(results) :]]

    def classify_until_failure(
        self, classifier: Classifier, exchanges: Sequence[Exchange], patience: float
    ) -> Iterator[ClassifierResult]:
        """Yield the results as they come. Stop early if the child dies, or is silent for `patience` seconds."""
        if self._child and self._child.unread:  # the last caller was interrupted
            self.close()
        try:
            child = self._child = self._child or _Child()
        except OSError as error:
            _log.info("Classifying in this process, as no other can be started: %s", error)
            yield from (_classify_here(classifier, exchange) for exchange in exchanges)
            return
        try:
            child.send(classifier, exchanges, patience)
            yield from child.receive()
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            _log.info("Classifier %d ended with status %d.", child.pid, self._last_status)

    def _judge_failure(self, classifier: Classifier, exchange: Exchange, patience: float) -> ClassifierResult:
        """Try an exchange alone in a new child: the last may have been killed, or filled by earlier exchanges."""
        for _ in range(_TRIES_ALONE):
            if self._last_status == -signal.SIGPROF:  # the timer counts this exchange's own work alone
                limit = process_limits.time_limit(exchange)
                return ClassifierError(
                    f"Classifying it took more than the limit of {limit:g} s of processor time."
                )
            for result in list(self.classify_until_failure(classifier, [exchange], patience)):
                return result
        return ClassifierError(_describe_ending(self._last_status))


def _classify_here(classifier: Classifier, exchange: Exchange) -> ClassifierResult:
    try:
        return classifier.classify(exchange)
    except MemoryError:
        return ClassifierError(OUT_OF_MEMORY)


def _describe_ending(status: int) -> str:
    if status == _OUT_OF_MEMORY_STATUS:
        return OUT_OF_MEMORY
    if -status in _CRASH_SIGNALS:
        return f"The classifier crashed on it ({signal.Signals(-status).name}), perhaps for lack of memory."
    return f"The classifier ended on it, with status {status}." if status > 0 else KILLED


class _Child:
    """One forked process. It ends when our end of its socket closes, also when we are killed."""

    def __init__(self) -> None:
        self._socket, its_socket = socket.socketpair()
        with its_socket, warnings.catch_warnings():
            # Python warns of forking beside threads. Should the child meet a lock of theirs, it is timed out.
            warnings.simplefilter("ignore", DeprecationWarning)
            try:
                self.pid = os.fork()
            except OSError:
                self._socket.close()
                raise
            if self.pid == 0:
                _run_child(its_socket)
        self._results = self._socket.makefile("rb")
        self.unread = 0

    def send(self, classifier: Classifier, exchanges: Sequence[Exchange], patience: float) -> None:
        self.unread = len(exchanges)
        self._socket.settimeout(patience)
        pickle.dump((classifier, exchanges), self)  # unlike `dumps`, it makes no copy of the bodies

    def write(self, data: bytes) -> None:
        self._socket.sendall(data, _NO_SIGPIPE)

    def receive(self) -> Iterator[ClassifierResult]:
        unpickler = pickle.Unpickler(self._results)
        while self.unread:
            result: ClassifierResult = unpickler.load()
            self.unread -= 1
            yield result

    def stop(self) -> int:
        """End the process if it still runs, and return how it ended."""
        try:
            os.kill(self.pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except (ProcessLookupError, ChildProcessError):  # the program that uses us reaps every child
            return -signal.SIGKILL
        finally:
            self._results.close()
            self._socket.close()


def _run_child(connection: socket.socket) -> None:
    """Classify each batch that comes. Never return, as the stack below us is the parent's."""
    status = 1
    try:
        _detach_from_parent(connection.fileno())
        process_limits.limit_this_process()
        connection.settimeout(None)
        batches, results = connection.makefile("rb"), connection.makefile("wb")
        while True:
            _classify_batch(results, *pickle.load(batches))
    except MemoryError:
        status = _OUT_OF_MEMORY_STATUS
    finally:
        os._exit(status)


def _classify_batch(results: BinaryIO, classifier: Classifier, exchanges: Sequence[Exchange]) -> None:
    # One for the batch, so that classes and shared messages are sent once. So no part of a result may change later.
    pickler = pickle.Pickler(results)
    for exchange in exchanges:
        process_limits.set_timer(process_limits.time_limit(exchange))
        pickler.dump(classifier.classify(exchange))
        results.flush()
    process_limits.set_timer(0)


def _detach_from_parent(kept: int) -> None:
    """Give up the parent's signal handlers and files: its sockets must close and its locks go when it says so."""
    gc.freeze()  # or the parent's garbage would be finalised here too
    gc.set_threshold(50_000)  # parsed JSON holds no cycles, and the collector would keep walking it
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):
        nowhere = os.open(os.devnull, os.O_RDWR)
        for standard in {0, 1, 2} - {kept}:
            os.dup2(nowhere, standard)
    os.closerange(3, kept)
    os.closerange(max(3, kept + 1), _MAX_DESCRIPTOR)
