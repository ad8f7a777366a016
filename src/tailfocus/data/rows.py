"""The rows of a run's split.csv."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tailfocus.data.sets import Splits
from tailfocus.errors import BadInput


class Row(NamedTuple):
    """One image of a run's split.csv."""

    image: str
    label: str
    split: str
    digest: int
    group: int | None = None
    fold: int | None = None

    @classmethod
    def parse(cls, cells: Mapping[str, str]) -> "Row":
        """From a row of `csv.DictReader`. The digest is hexadecimal; group and fold may be empty or absent."""
        try:
            group, fold = (int(cells[key]) if cells.get(key) else None for key in ("group", "fold"))
            return cls(cells["image"], cells["label"], cells["split"], int(cells["digest"], 16), group, fold)
        except (KeyError, TypeError, ValueError) as error:
            raise BadInput(f"the run's split.csv has a damaged row: {dict(cells)}") from error


def rows_of(data: Splits) -> Iterable[Row]:
    """What to record of `data`, so that `Record` can rebuild it."""
    for split, part in sorted(data.sets.items()):
        for position, name in enumerate(part.names):
            yield Row(
                image=str(name),
                label=data.classes[part.labels[position]],
                split=split,
                digest=int(part.digests[position]),
                group=None if part.groups is None else int(part.groups[position]),
                fold=None if part.folds is None else int(part.folds[position]),
            )
