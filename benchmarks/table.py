"""What every benchmark returns."""

from dataclasses import dataclass

from feast.report.markdown import markdown_table


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        return markdown_table(self.title, self.columns, self.rows)
