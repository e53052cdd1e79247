"""Holds back Ctrl-C and SIGTERM until the run has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Interruption:
    def __init__(self) -> None:
        self.signal = 0

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Only notes a signal. A second Ctrl-C acts at once."""

        def note(number: int, frame: Any) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        before = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    before[number] = signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def exception(self) -> BaseException:
        """What ends the run. Without a signal here, another worker had one."""
        return (
            KeyboardInterrupt()
            if self.signal == signal.SIGINT
            else SystemExit(128 + signal.SIGTERM)
        )
