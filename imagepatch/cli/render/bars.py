"""Progress bars for a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich_progress
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column
from rich.text import Text

from imagepatch.errors import escaped
from imagepatch.support import Progress, Task


class Bars(Progress):
    def __init__(self) -> None:
        self._bars = rich_progress.Progress(
            rich_progress.SpinnerColumn(),
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(bar_width=24),
            rich_progress.TaskProgressColumn(),
            _BytesColumn(),
            rich_progress.TimeElapsedColumn(),
            rich_progress.TextColumn(
                "{task.fields[status]}", style="dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=Console(stderr=True, emoji=False),
            transient=True,
            expand=True,
            redirect_stdout=False,
        )

    def note(self, text: str) -> None:
        self._bars.console.print(escaped(text), markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def task(self, title: str, total_bytes: int | None = None) -> Iterator[Task]:
        self._bars.start()
        task_id = self._bars.add_task(escaped(title), total=total_bytes, status="")
        try:
            yield _Bar(self._bars, task_id)
        finally:
            self._bars.remove_task(task_id)
            if not self._bars.tasks:
                self.close()

    def close(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()


class _BytesColumn(rich_progress.ProgressColumn):
    def render(self, task: rich_progress.Task) -> Text:
        return Text(decimal(int(task.completed)) if task.completed else "")


class _Bar(Task):
    def __init__(self, bars: rich_progress.Progress, task_id: rich_progress.TaskID) -> None:
        self._bars, self._id = bars, task_id

    def advance(self, byte_count: int) -> None:
        self._bars.advance(self._id, byte_count)

    def status(self, text: str) -> None:
        self._bars.update(self._id, status=escaped(text))
