"""Prediction that is split up, into chunks or among processes, gives the same results."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from helpers import free_port, pets, reviews

from wcp.data.formats import chunks
from wcp.data.formats.tables import open_table, write_table


@pytest.mark.parametrize(
    ("source", "out"),
    [(".csv", ".csv"), (".parquet", ".parquet"), (".jsonl", ".tsv"), (".csv", ".jsonl")],
)
def test_chunks_give_what_the_whole_gives(wcp, tmp_path, pets_csv, monkeypatch, source, out):
    wcp("train", pets_csv, "--steps", 10, "--out", "run")
    table = pets(900)[0].assign(note=['a "long"\nnote, é', "5 inch"] * 450)
    data = tmp_path / f"big{source}"
    write_table(table, data)
    if source == ".csv":
        data.write_bytes(b"Pets of 2020\n\n" + data.read_text().encode("cp1252") + b"\n\n")
    wcp("predict", "run", data, "--out", f"whole{out}")
    monkeypatch.setattr(chunks, "LARGE_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8000)
    assert len(list(chunks.read_chunks(data, None))) > 2
    assert "900 rows" in wcp("predict", "run", data, "--out", f"parts{out}").out
    whole = open_table(tmp_path / f"whole{out}").table
    parts = open_table(tmp_path / f"parts{out}").table
    pd.testing.assert_frame_equal(
        whole.drop(columns="confidence"), parts.drop(columns="confidence")
    )


def test_ranks_share_the_encoding_and_one_writes(wcp, text_encoder, tmp_path):
    texts, truth = reviews()
    pd.DataFrame({"text": texts, "label": truth}).to_csv("t.csv", index=False)
    wcp("train", "t.csv", "--encoder", text_encoder, "--steps", 10, "--out", "run")
    wcp("predict", "run", "t.csv", "--out", "alone.csv")
    group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [sys.executable, "-m", "wcp", "predict", "run", "t.csv", "--out", "both.csv"]
    ranks = [
        subprocess.Popen(
            command, env={**os.environ, **group, "RANK": n, "WCP_CACHE": str(tmp_path / n)}
        )
        for n in "01"
    ]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    pd.testing.assert_frame_equal(pd.read_csv("alone.csv"), pd.read_csv("both.csv"), atol=1e-4)
    with closing(sqlite3.connect(tmp_path / "1/embeddings.sqlite")) as cache:
        (encoded,) = cache.execute("SELECT COUNT(*) FROM checked_vectors").fetchone()
    assert encoded == len(set(texts)) // 2
