"""Decides where each new iteration begins, and which one's progress is the loader's."""

from ofpipe._image_loader.progress import Progress

# Later ones in a row each use up an epoch, so a loop that always breaks at once still ends.
_FREE_LOOKS = 10


class Position:
    """A look is an iteration that is left after its first batch. It uses up no epoch."""

    def __init__(self, progress: Progress) -> None:
        self.choose(progress)

    def choose(self, progress: Progress) -> None:
        """Makes the next iteration begin there, whatever the earlier ones still do."""
        self._latest = progress
        self._others: list[Progress] = []  # of iterators that may still go on, the oldest first
        self._looks_in_a_row = self._looks_beside = 0

    @property
    def progress(self) -> Progress:
        alive = [other for other in self._others if other.is_alive]
        is_dropped_look = self._latest.is_look and not self._latest.is_alive
        if alive and is_dropped_look and self._looks_in_a_row < _FREE_LOOKS:
            self._looks_in_a_row += not alive[-1].is_look  # else `prepare` counts it
            self._go_back(alive[-1])
        return self._latest

    def prepare(self, draws_anew: bool) -> None:
        """Comes when an iterator is made. Ranks must not draw anew, since one may look alone."""
        progress = self.progress
        if progress.began_at is None:
            return
        if progress.is_look and self._looks_in_a_row < _FREE_LOOKS:
            self._looks_in_a_row += 1
            self._replace(progress.restarted(progress.looks + 1 if draws_anew else 0))
        else:
            self._replace(progress.next_epoch())
        if draws_anew and not self._latest.position:
            self._latest.looks += self._looks_beside

    def claim(self) -> Progress:
        """Comes at an iterator's first batch. Another may have taken the epoch meanwhile."""
        if self._latest.began_at is not None:
            self._replace(self._latest.next_epoch())
        return self._latest

    def goes_on(self, progress: Progress) -> None:
        """Comes at each later call of an iterator, which so turns out to be no look."""
        latest, self._looks_in_a_row = self._latest, 0
        if progress in self._others and (latest.batches <= 1 or latest.epoch < progress.epoch):
            self._go_back(progress)

    def finish(self, progress: Progress) -> None:
        if progress is self._latest:
            later = [other for other in self._others if other.epoch > progress.epoch]
            self.choose(progress.next_epoch())
            self._others = later

    def _replace(self, progress: Progress) -> None:
        others = [*self._others, self._latest]
        self._others = [other for other in others if other.is_alive and other is not progress]
        self._latest = progress

    def _go_back(self, progress: Progress) -> None:
        self._replace(progress)
        self._looks_beside += 1  # so that the next look shows another batch
