"""The entry point. It installs signal handlers before it imports anything slow."""

import signal
import sys

STOPPED = 128  # the exit code is this plus the signal's number


def main() -> None:
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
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
