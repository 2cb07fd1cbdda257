"""Batches keep every row, in order, wherever the blocks of a file happen to end."""

import csv
import functools
import random

import numpy as np
import pytest

from crossbandit.tables import Column, Table, delimited, lines, writing


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_two_passes_in_bounded_batches(suffix, tmp_path):
    values = np.random.default_rng(0).lognormal(0, 8, 150_000)
    with writing(tmp_path / f"log{suffix}") as writer:
        writer.write({"value": values})
    table = Table(tmp_path / f"log{suffix}")
    for _ in range(2):
        batches = list(table.batches([Column("value")]))
        assert all(0 < len(batch) <= 65_536 for batch in batches)
        assert np.array_equal(np.concatenate([batch.money("value") for batch in batches]), values)
        assert batches[-1].where(len(batches[-1]) - 1).endswith(f"row {len(values) + (suffix == '.csv')}")


def test_changing_a_batch_leaves_the_source_alone():
    values = np.ones(3)
    next(Table({"value": values}).batches([Column("value")])).money("value")[:] = 0
    assert values.tolist() == [1, 1, 1]


@pytest.mark.parametrize("seed", range(30))
def test_random_files_in_tiny_blocks(seed, tmp_path, read, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "read_block", functools.partial(lines.read_block, size=rng.choice([1, 30, 200])))
    values = [rng.choice([None, rng.randrange(5000), rng.randrange(10**6) / 100]) for _ in range(60)]
    notes = ["a" + "".join(rng.choices('x\n",;\t é', k=rng.randrange(5))) + "z" for _ in values]
    mark, rows = rng.choice(".,"), []
    with open(tmp_path / "log.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"))
        writer.writerow(["note", "value"])
        row = 1
        for note, value in zip(notes, values, strict=True):
            gap = rng.choices([[], ["", ""]], k=rng.choice([0, 0, 0, 2]))
            writer.writerows([*gap, [note, "" if value is None else str(value).replace(".", mark)]])
            rows.append(row := row + len(gap) + 1)

    columns = [Column("value", may_be_empty=True), Column("note", "text")]
    assert read(tmp_path / "log.csv", *columns) == {"value": values, "note": notes}
    places = [batch.where(i) for batch in Table(tmp_path / "log.csv").batches(columns) for i in range(len(batch))]
    assert places == [f"{tmp_path / 'log.csv'}, row {row}" for row in rows]
