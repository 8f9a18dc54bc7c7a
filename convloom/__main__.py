"""The `convloom` program, and `python -m convloom`."""

import gc
import os
import signal
import sys

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    # Loading takes a second, and libraries that are interrupted in it raise errors of their own.
    usual = signal.getsignal(signal.SIGINT)
    at_once = usual if usual == signal.SIG_IGN else lambda *_: os._exit(_INTERRUPTED)
    signal.signal(signal.SIGINT, at_once)
    gc.disable()  # what is loaded lives to the end, so no collection need look at it
    from convloom import cli

    cli.make_app(sys.argv[1:])
    gc.freeze()
    gc.enable()
    try:
        signal.signal(signal.SIGINT, usual)
        cli.main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, at_once)


if __name__ == "__main__":
    main()
