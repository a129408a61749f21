"""Reads the tables that only Python can, a chunk of rows at a time, for the daemon."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stoker import _core
from stoker._datasets.remote_file import RemoteFile
from stoker._errors import ConfigError

_CHUNK_ROWS = 2**16
# For each chunk, the cells of the columns with those numbers.
_Chunks = Callable[[list[int]], Iterable[list[list[Any]]]]


class _Source(NamedTuple):
    titles: Sequence[Any]
    width: int
    chunks: _Chunks


def is_parquet(path: str) -> bool:
    name = path.partition("?")[0] if path.startswith("http") else path
    return name.lower().endswith((".parquet", ".pq"))


def encode_table(table: Any, arguments: Sequence[str], takes_all: bool) -> bytes:
    """Encodes all columns if `takes_all`, and otherwise those that the arguments may name."""
    source = _source_of(table)
    for number, title in enumerate(source.titles):
        if type(title) is int and title != number and f"#{title}" in arguments:
            raise ConfigError(
                f"the column titled {title} is number {number}; pass {number}, or '{title}' as text"
            )
    titles = [str(title).strip() for title in source.titles]
    columns = [
        number
        for number in range(source.width)
        if takes_all or any(_may_name(each, number, titles) for each in arguments)
    ]
    writer = _core.TableWriter(list(map(_text_bytes, titles)), columns or [0], _simplified)
    for chunk in source.chunks(columns or [0]) if source.width else ():
        writer.add(chunk)
    return writer.finish()


def _may_name(argument: str, number: int, titles: list[str]) -> bool:
    names = [argument, argument.removeprefix("#")]
    for field in re.findall("{([^{}]*)}", argument):
        names += field, field.rpartition(":")[0]
    return str(number) in names or (number < len(titles) and titles[number] in names)


def _text_bytes(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _simplified(cell: Any) -> Any:
    if isinstance(cell, str):
        return _text_bytes(cell)
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, tuple):
        return list(cell)
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(cell, "tolist") and type(plain := cell.tolist()) is not type(cell):
        return plain
    # Dates, decimals and UUIDs have a text of their own.
    has_text = any("__str__" in vars(kind) for kind in type(cell).__mro__[:-1])
    return str(cell) if has_text else ...


def _spans(rows: int) -> Iterator[slice]:
    return (slice(at, at + _CHUNK_ROWS) for at in range(0, rows, _CHUNK_ROWS))


def _sliced(titles: Sequence[Any], rows: int, cells: Callable[[int, slice], list[Any]]) -> _Source:
    def chunks(columns: list[int]) -> Iterator[list[list[Any]]]:
        return ([cells(column, span) for column in columns] for span in _spans(rows))

    return _Source(titles, len(titles), chunks)


def _source_of(table: Any) -> _Source:
    def is_one_of(module: str, *kinds: str) -> bool:
        library = sys.modules.get(module)
        return bool(library) and isinstance(table, tuple(getattr(library, kind) for kind in kinds))

    if isinstance(table, str):
        return _parquet(table)
    if is_one_of("pandas", "DataFrame"):
        frame = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
        return _sliced(
            list(frame.columns),
            len(frame),
            lambda column, span: frame.iloc[span, column].to_numpy(object).tolist(),
        )
    if is_one_of("polars", "LazyFrame"):
        return _source_of(table.collect())
    if is_one_of("polars", "DataFrame"):
        return _sliced(
            table.columns, len(table), lambda column, span: table.to_series(column)[span].to_list()
        )
    if is_one_of("pyarrow", "Table", "RecordBatch"):
        return _sliced(
            _arrow_titles(table.schema),
            len(table),
            lambda column, span: _arrow_cells(table.column(column)[span]),
        )
    if is_one_of("numpy", "ndarray") and table.dtype.names:
        return _source_of({name: table[name] for name in table.dtype.names})
    if isinstance(table, Mapping):
        columns = [
            cells if isinstance(cells, list) else list(cells)
            for cells in table.values()
            if not isinstance(cells, str) and isinstance(cells, Iterable)
        ]
        if len(columns) != len(table) or len(set(map(len, columns))) > 1:
            raise ConfigError("a dict as a table has a list for each column, all of one length")
        return _sliced(
            list(table),
            min(map(len, columns), default=0),
            lambda column, span: columns[column][span],
        )
    if not isinstance(table, Iterable) or hasattr(table, "read"):
        raise ConfigError(f"table is {table!r}, but must be a path, a data frame or a list of rows")
    return _rows(table if isinstance(table, list | tuple) else list(table))


def _rows(rows: Sequence[Any]) -> _Source:
    if rows and isinstance(rows[0], Mapping):
        try:
            titles = list({key: None for row in rows for key in row.keys()})  # noqa: SIM118 - only dicts may pass
        except AttributeError:
            raise ConfigError("the table's first row is a dict, and so must all be") from None
        return _sliced(
            titles, len(rows), lambda column, span: [row.get(titles[column]) for row in rows[span]]
        )

    def cells_in(row: Any) -> Sequence[Any]:
        if isinstance(row, tuple | list):
            return row
        return list(row) if getattr(row, "ndim", 0) == 1 else (row,)

    def cells(column: int, span: slice) -> list[Any]:
        return [row[column] if column < len(row) else None for row in map(cells_in, rows[span])]

    width = max(map(len, map(cells_in, rows)), default=0)
    names = getattr(rows[0], "_fields", ()) if rows else ()
    return _sliced(range(width), len(rows), cells)._replace(titles=names)


def _arrow_titles(schema: Any) -> list[str]:
    """pandas saves the row numbers of a filtered frame as a last column."""
    titles = list(schema.names)
    while titles and titles[-1].startswith("__index_level_"):
        titles.pop()
    return titles


def _arrow_cells(column: Any) -> list[Any]:
    from pyarrow import types

    # NumPy is many times as fast, but would round whole numbers that have gaps among them.
    if (
        types.is_nested(column.type)
        or types.is_temporal(column.type)
        or (column.null_count and not types.is_floating(column.type))
    ):
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())


def _parquet(path: str) -> _Source:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as error:
        raise ConfigError(f"{path} is Parquet, which needs `pip install pyarrow`") from error

    def unreadable(error: Exception) -> ConfigError:
        return ConfigError(f"cannot read {path} as Parquet: {error}")

    try:
        source = RemoteFile(path) if _core.names_url(path) else pyarrow.OSFile(_core.existing(path))
        file = parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(error) from error
    titles = _arrow_titles(file.schema_arrow)

    def chunks(columns: list[int]) -> Iterator[list[list[Any]]]:
        names = [titles[column] for column in columns]
        try:
            for batch in file.iter_batches(_CHUNK_ROWS, columns=names, use_threads=False):
                yield [_arrow_cells(batch.column(name)) for name in names]
        except (OSError, KeyError, pyarrow.ArrowException) as error:
            raise unreadable(error) from error

    return _Source(titles, len(titles), chunks)


def write_table(path: str, *arguments: str) -> None:
    """The `stoker` command reads Parquet by calling this in a process of its own."""
    try:
        sys.stdout.buffer.write(encode_table(path, arguments, not arguments))
    except ConfigError as error:
        sys.exit(str(error))
