"""Note the signals that cancel a run, for its loop to act on."""

import signal


class Signals:
    """Calling it tells whether one has come."""

    def __init__(self) -> None:
        self.received = False

    def __call__(self) -> bool:
        return self.received

    def catch(self, hang_up: bool) -> None:
        signal.signal(signal.SIGINT, self._note)
        signal.signal(signal.SIGTERM, self._note)
        if hang_up and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # respect nohup
            signal.signal(signal.SIGHUP, self._note)

    def _note(self, number: int, frame: object) -> None:
        self.received = True
