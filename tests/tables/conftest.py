import numpy as np
import pytest

from crossbandit.tables import Column, Dialect, Table


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read():
    """Read whole columns into lists, with None for an empty amount. A plain name stands for money."""

    def cells(batch, column):
        if column.kind == "text":
            codes, names = batch.text(column.name)
            assert codes.dtype == np.int64
            assert len(set(names)) == len(names)
            return [names[code] for code in codes]
        if column.kind == "time":
            return batch.time(column.name).tolist()
        if column.kind == "id":
            return batch.ids(column.name).to_pylist()
        if column.kind == "flag":
            assert batch.flag(column.name).dtype == np.int8
            return batch.flag(column.name).tolist()
        amounts = batch.money(column.name)
        assert amounts.dtype == np.float64
        assert amounts.flags.carray  # aligned, contiguous and writable
        return [None if amount != amount else amount for amount in amounts.tolist()]

    def read(source, *columns, **dialect):
        columns = [Column(column) if isinstance(column, str) else column for column in columns]
        batches = list(Table(source, Dialect(**dialect)).batches(columns))
        return {column.name: [cell for batch in batches for cell in cells(batch, column)] for column in columns}

    return read
