"""Read back an export, so that `verify` can run it on a table of its own."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rulekit.errors import RulekitError
from rulekit.export.sql.options import SHAPES, Options, dbt_unescaped

ROW_NUMBER = "rulekit_row_number"

_HEADER = re.compile(r"^-- fingerprint: (\w+)\r?\n-- options: (\{.*\})\r?\n", re.M)


@dataclass(frozen=True)
class SavedSql:
    source: str  # names it in messages
    fingerprint: str
    options: Options
    body: str

    def query(self, source: str, carried: Sequence[str] = (ROW_NUMBER,)) -> str:
        """A SELECT of the `carried` columns, the kept ones and the results, from other rows.

        `source` follows FROM. It needs those columns and `options.read_columns(program)`.
        """
        options, dialect = self.options, self.options.engine
        body, listed = self.body.rstrip().removesuffix(";"), ", ".join(carried)
        if options.shape == "expression":
            if options.table is not None:
                body = body.replace(dialect.table(options.table) + ".", "")
            return f"SELECT {listed},\n{body}\nAS prediction FROM {source} AS t"
        if options.shape == "view":
            body = self._replaced(body, f"CREATE VIEW {dialect.table(options.view_parts)} AS", "")
        # The source goes in last, so that its own text stays as it is.
        body = self._replaced(body, f"FROM {options.source_text()} AS t", "FROM \0 AS t")
        body = re.sub(r"(?m)^ *SELECT(?=\r?$)", rf"\g<0> {listed},", body)
        return (dbt_unescaped(body) if options.shape == "dbt" else body).replace("\0", source)

    def _replaced(self, body: str, old: str, new: str) -> str:
        if old not in body:
            raise RulekitError(
                f"{self.source}: its header promises `{old}`, which is not there; "
                "export the rules again"
            )
        return body.replace(old, new)


def read_saved(text: str, source: str) -> SavedSql:
    header = _HEADER.search(text)
    with suppress(ValueError, TypeError):
        if header is not None and _is_sound(recorded := json.loads(header[2])):
            return SavedSql(source, header[1], Options(**recorded), text[header.end() :])
    raise RulekitError(
        f"{source}: the header that `rulekit export` writes is absent or damaged; "
        "keep its comment lines, which say what the SQL reads and gives"
    )


def _is_sound(recorded: dict) -> bool:
    """Whether the options in a header that may have been edited are still of their types."""
    kinds = {"columns": dict, "keep": list, "emit": list, "reasons": int, "query": str}
    if not all(isinstance(recorded.get(key, kind()), kind) for key, kind in kinds.items()):
        return False
    options = Options(**recorded)
    names = [recorded.get("dialect"), options.prefix, *options.keep, *options.emit]
    names += [*options.columns.values(), *(options.table or ()), *(options.view or ())]
    return options.shape in SHAPES and all(isinstance(name, str) for name in names)
