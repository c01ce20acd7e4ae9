from tqdm import tqdm

_LINE = "{desc}: {n_fmt}/{total_fmt} {unit} [{elapsed}, {remaining} left{postfix}]\n"


def progress(task: str, total: int, unit: str, done: int = 0, *, shown: bool = True) -> tqdm:
    """A counter that prints whole lines, which read as well in a log file as on a terminal."""
    return tqdm(
        desc=task,
        total=total,
        unit=unit,
        initial=done,
        bar_format=_LINE,
        disable=not shown,
        mininterval=10,
        miniters=1,
        delay=5,
    )
