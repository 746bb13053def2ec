"""The entry point. It installs signal handlers before it imports anything slow."""

import _thread
import signal
import sys
import threading
from types import FrameType

STOPPED = 128  # the exit code is this plus the signal's number
RETRY = 0.01  # seconds after which a signal that came at a bad moment is handled again


def _in_a_callback(frame: FrameType | None) -> bool:
    """Whether FFmpeg may be reading a file through Python. PyAV would print an exception there, and go on."""
    while frame:
        if frame.f_code.co_name in ("read", "seek") and frame.f_globals.get("__name__", "").startswith("abos.media."):
            return True
        frame = frame.f_back
    return False


def main() -> None:
    signals: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        signals.append(number)
        if _in_a_callback(frame):
            threading.Timer(RETRY, _thread.interrupt_main, [signal.Signals(number)]).start()
            return
        raise KeyboardInterrupt  # so that every command clears up as it does after Ctrl-C

    for name in "SIGINT", "SIGTERM", "SIGHUP":
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        from abos_cli.app import run_process

        code = run_process()
    except BaseException:  # a library that is interrupted as it loads may raise anything
        if not signals:
            raise
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(STOPPED + signals[0] if signals else code)


if __name__ == "__main__":
    main()
