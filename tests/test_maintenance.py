"""`abos upgrade`, and stores from before it."""

import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from onnx import helper

import toys
from abos import Case
from abos.store.embeddings import pack
from abos.store.legacy import MIGRATIONS
from abos.store.schema import SCHEMA, VERSION
from abos_models.files import sha256_of
from abos_models.model_file import EARLIER_BUILT_IN
from conftest import abos, count, refused


@pytest.fixture
def case(drive):
    toys.write_video(drive / "clip.mp4", toys.passers_by())
    shutil.copy(drive / "a.png", drive / "copy.png")
    abos("index", drive, "--examine-unchanged")  # so that every view has its own embedding, as in 0.2.0
    return drive


def answers(store=".abos", *how):
    commands = ["list"], ["search", "q.png", "--top", 100, "--every-detection", *how], ["search", "--id", 1, *how]
    return [abos(*command, "--json", "--store", store).rows for command in commands]


def test_an_upgrade_keeps_ids_and_boxes_and_can_be_undone_exactly(case, toy, other_toy):
    before = answers()
    assert "add --model default" in refused("upgrade")
    assert "thumbnail" not in abos("upgrade", *other_toy, "--reason", "newer").err
    after = answers()
    assert after[0] == before[0] and after[1] != before[1]
    by_id = abos("search", "--id", 1, "--json").rows
    by_box = abos("search", by_id[0]["path"], "--box", ",".join(map(str, before[0][0]["box"])), "--json").rows
    assert {r["id"]: r["cosine"] for r in by_box} == pytest.approx({r["id"]: r["cosine"] for r in by_id}, abs=2e-3)
    assert "already" in abos("upgrade", *other_toy).err
    assert "abos upgrade" in refused("index", case, *toy)
    (entry,) = (row for row in abos("log", "--json").rows if row["action"] == "upgrade")
    assert (entry["before"]["name"], entry["model"]["name"], entry["reason"]) == ("toy", "other", "newer")
    assert "from toy" in abos("log").out
    abos("upgrade", *toy)
    for again, first in zip(answers()[1:], before[1:], strict=True):
        assert {r["id"]: r["similarity"] for r in again} == pytest.approx(
            {r["id"]: r["similarity"] for r in first}, abs=1e-3
        )
    assert sorted(path.name[:8] for path in Path(".abos").glob("*.onnx")) == ["detector", "embedder"]


def test_a_model_with_the_same_embedder_takes_over_without_embedding_anyone(case, toy_reranker):
    before = answers()
    shutil.rmtree(case)
    assert "nobody had to be embedded again" in abos("upgrade", *toy_reranker).err
    assert [[(row["id"], row.get("cosine")) for row in rows] for rows in answers()] == [
        [(row["id"], row.get("cosine")) for row in rows] for rows in before
    ]
    assert all(row["reranked"] for row in abos("search", "q.png", "--rerank", "--json").rows)


def test_a_users_model_is_known_by_its_hash_even_if_it_is_named_default(case):
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE meta SET value = 'default' WHERE key = 'model_name'")
    assert "a model of your own" in refused("upgrade")
    assert "earlier built-in" not in abos("index", case).err
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE meta SET value = ? WHERE key = 'model_sha256'", EARLIER_BUILT_IN[-1:])
    assert "earlier built-in" in abos("index", case).err
    before = [row | {"sighting_id": None} for row in answers()[0]]
    assert "has the model default" in abos("upgrade").err
    assert [row | {"sighting_id": None} for row in answers()[0]] == before


def test_without_its_sources_an_upgrade_uses_the_thumbnails(case, toy, other_toy):
    before = answers()[1]
    abos("upgrade", *other_toy)
    (case / "a.png").unlink()  # its copy serves
    (case / "clip.mp4").unlink()
    toys.save_scene(case / "b.png", {4: (30, 50)})
    gone = sum(Path(row["path"]).name in ("clip.mp4", "b.png") for row in before)
    assert f"For {gone} of them" in abos("upgrade", *toy).err
    after = {row["id"]: row["similarity"] for row in answers()[1]}
    assert after == pytest.approx({row["id"]: row["similarity"] for row in before}, abs=0.15)


@pytest.mark.parametrize(
    ("target", "calls", "done"),
    [
        ("store.embeddings.pack", 9, False),
        ("maintenance.audit.append", 0, False),
        ("store.database.Store.remove_stale_graphs", 1, True),
    ],
)
def test_a_broken_off_upgrade_leaves_one_model_or_the_other_and_goes_on(case, other_toy, target, calls, done):
    shutil.copytree(".abos", "whole")
    abos("upgrade", *other_toy, "--store", "whole")
    before, after = answers(), answers("whole")
    left = iter(range(calls, -1, -1))
    real = pack if target.endswith("pack") else lambda *_: None

    def fail_later(*arguments, **_):
        if not next(left):
            raise KeyboardInterrupt
        return real(*arguments)

    with patch(f"abos.{target}", fail_later):
        abos("upgrade", *other_toy, code=130)
    assert answers() == (answers("whole", "--no-rerank") if done else before)  # tracking comes last
    abos("upgrade", *other_toy)
    assert answers() == after


def test_forgetting_reaches_a_broken_off_upgrades_embeddings(case, other_toy):
    with patch("abos.store.embeddings.NextEmbeddings.take_over", side_effect=KeyboardInterrupt):
        abos("upgrade", *other_toy, code=130)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
        vectors = [vector for (vector,) in db.execute("SELECT vector FROM next_embeddings")]
    abos("forget", "--all", "--yes")
    assert abos("status").err.startswith("The store holds no files.")
    left = b"".join(path.read_bytes() for path in Path(".abos").iterdir())
    assert vectors and not any(vector in left for vector in vectors)


def join_graphs():
    """Puts one graph in the place of the store's two, with an input that chooses between them. Returns its hash."""
    paths = sorted(Path(".abos").glob("*.onnx"))
    model, branches = onnx.load(paths[0]), {}
    for path, name in zip(paths, ("else_branch", "then_branch"), strict=True):
        branch = branches[name] = onnx.compose.add_prefix_graph(onnx.load(path).graph, name, rename_inputs=False)
        del branch.input[:]
        for lacking in range(len(branch.output), 3):
            branch.node.append(helper.make_node("Constant", [], [f"none{lacking}"], value_floats=[0.0]))
            branch.output.insert(0, helper.make_tensor_value_info(f"none{lacking}", onnx.TensorProto.FLOAT, None))
        path.unlink()
    names = ["confidences", "boxes", "embeddings"]
    outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
    kinds = {"pictures": onnx.TensorProto.UINT8, "close_up": onnx.TensorProto.BOOL}
    inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    choice = helper.make_node("If", ["close_up"], names, **branches)
    model.graph.CopyFrom(helper.make_graph([choice], "both", inputs, outputs))
    onnx.save(model, ".abos/encoder.onnx")
    return sha256_of(Path(".abos/encoder.onnx"))


def write_earlier_format(version):
    """The default store's record again, in the tables that a released version made."""
    Path(".abos/abos.sqlite").rename("now.sqlite")
    with closing(sqlite3.connect(".abos/abos.sqlite", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {''.join(MIGRATIONS[:version])}")
        db.executescript(f"PRAGMA user_version = {version}; PRAGMA application_id = {int.from_bytes(b'abos')}")
        db.execute("ATTACH 'now.sqlite' AS now")
        renamed = {"people": "detections", "detections": "detection_paths"}
        for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
            if table != "sqlite_sequence":
                count = len(db.execute(f"PRAGMA main.table_info({table})").fetchall())
                now = renamed.get(table, table)
                columns = ", ".join(row[1] for row in db.execute(f"PRAGMA now.table_info({now})").fetchall()[:count])
                db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM now.{now}")
        for earlier, now in renamed.items():
            query = "UPDATE main.sqlite_sequence SET seq = (SELECT seq FROM now.sqlite_sequence WHERE name = ?)"
            db.execute(f"{query} WHERE name = ?", (now, earlier))
        db.execute("DELETE FROM main.meta WHERE key IN ('detector_sha256', 'embedder_sha256', 'site', 'unlearned')")
        db.execute("INSERT INTO main.meta VALUES ('graph_sha256', ?)", [join_graphs()])
        db.execute("UPDATE main.meta SET value = json_set(value, '$.embeds_as', NULL) WHERE key = 'model_info'")
        if version == 1:
            db.execute("DELETE FROM main.meta WHERE key = 'reranker'")
            keys = "strangers", "embeds_as", "network.reranker", "inference.rerank"
            newer = ", ".join(f"'$.{key}'" for key in keys)
            db.execute(f"UPDATE main.meta SET value = json_remove(value, {newer}) WHERE key = 'model_info'")


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_an_earlier_format_opens_whole_and_goes_on(case, toy, other_toy, version):
    abos("index", toys.save_scene(Path("last.png"), {4: (30, 50)}))
    highest = answers()[0][-1]["id"]
    abos("forget", "last.png", "--yes")
    before, plain, log = answers(), answers(".abos", "--no-rerank"), abos("log", "--json").rows
    write_earlier_format(version)

    def unended(rows):  # those formats did not keep where the picture's edges were
        return re.sub(r"'ended': [^,]+", "", repr(rows))

    assert abos("log", "--json").rows == log and unended(answers()) == unended(plain) != unended(before)
    shutil.copytree(".abos", "upgraded")
    assert "Tracked 1 video anew" in abos("upgrade", *toy, "--store", "upgraded").err
    assert unended(answers("upgraded")) == unended(before)
    assert "Read 5 new or changed files." in abos("index", case).err  # at no rate, since no frame is examined again
    assert answers() == before and "Read 0 new" in abos("index", case).err
    abos("index", "last.png", "--include-forgotten")
    assert answers()[0][-1]["id"] > highest  # no id is used twice
    abos("upgrade", *other_toy)
    assert answers()[0][:-1] == before[0]
    abos("forget", "--all", "--yes")
    assert not any(map(count, ("detections", "detection_paths", "embeddings", "thumbnails")))


def test_commands_that_meet_an_earlier_format_at_once_all_open_it(case):
    before, together = repr(list(Case().iter_detections())), Barrier(6)
    write_earlier_format(1)

    def read(_):
        together.wait()
        return repr(list(Case().iter_detections()))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(read, range(6))) == [before] * 6


def test_a_new_store_has_the_tables_that_the_migrations_lead_to():
    def described(scripts):
        with closing(sqlite3.connect("")) as db:
            for script in scripts:
                db.executescript(script)
            objects = db.execute("SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name").fetchall()
            return [
                (
                    name,
                    table,
                    [db.execute(f"PRAGMA {x}({name})").fetchall() for x in ("table_xinfo", "foreign_key_list")],
                    "AUTOINCREMENT" in sql,
                    "WITHOUT ROWID" in sql,
                )
                if kind == "table"
                else (name, table, sql and sql.replace('"', "").split())
                for kind, name, table, sql in objects
            ]

    assert described([SCHEMA]) == described(MIGRATIONS) and len(MIGRATIONS) == VERSION


def test_an_upgrade_does_not_narrow_a_marked_sighting(toy, other_toy):
    abos("index", toys.write_video(Path("v.mp4"), toys.passers_by()), *toy)
    first = abos("list", "--sightings", "--json").rows[0]
    abos("mark", "her", "--accept", first["id"])
    with patch("abos.index.sightings.find_tracks", lambda views, *_: list(np.arange(len(views.frames))[:, None])):
        abos("upgrade", *other_toy)
    (after,) = abos("route", "her", "--json").rows
    assert after["sighting"] == first["sighting"] and first["sighting"]["detections"] > 1
    assert count("sightings") == count("detections") - first["sighting"]["detections"] + 1
