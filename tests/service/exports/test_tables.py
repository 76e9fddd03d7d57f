import csv
import io
import json
import time

import pytest
from markdown_it import MarkdownIt

from support.seeding import BERT_OLD, HOSTILE, NEW, Seeder
from trtq.client import BadInput, NotFound
from trtq.service.exports.formats import csv_cell


def exported(client, *arguments, **options):
    client.export(*arguments, output=(out := io.StringIO()), **options)
    return out.getvalue()


def test_all_formats_hold_the_stored_medians_oldest_first(client, tmp_path):
    with Seeder(client.context.store) as seed:
        seed.run(BERT_OLD * 6)
    for name in ("out.csv", "out.jsonl", "out.md"):
        assert client.export(output=name, kind="benchmark") == 120
    from_csv = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [float(row["median_ms"]) for row in from_csv] == BERT_OLD * 6
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["median_ms"] for line in lines] == BERT_OLD * 6
    assert "| 0.4239 |" in (tmp_path / "out.md").read_text().splitlines()[2]
    assert len({row["job_id"] for row in client.rows()}) == 240


def test_ids_filters_and_dates_narrow_an_export(client):
    with Seeder(client.context.store) as seed:
        old = seed.run(at=time.time() - 10 * 86400, label="last week")
        new = seed.run(toolchain=NEW, passed=False)

    def runs(*arguments, **filters):
        return {row["run_id"] for row in client.rows(*arguments, **filters)}

    assert runs(old[:8]) == runs(label="last week") == runs(until="7d") == {old}
    assert runs("last") == runs(since="7d") == runs(toolchain=NEW.name) == {new}
    assert runs(status="failed", since="2020-01-01") == {new}
    assert runs(model="' OR 1=1 --") == set()
    job = client.run(old).jobs[1].id
    assert exported(client, job, table="outputs", columns=["output", "passed"]) == (
        "output,passed\ninput_ids,true\n"
    )


@pytest.mark.parametrize("name", [*HOSTILE, "a|b\n*c* [d](e) `f` __g__ &lt; \\"])
def test_names_stay_text_in_csv_and_markdown(client, name):
    with Seeder(client.context.store) as seed:
        seed.run(BERT_OLD[:1], model=name, label=name, layer=name, tensor=name)
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for table, own in (("jobs", "label"), ("layers", "layer"), ("outputs", "output")):
        options = {"table": table, "columns": ["model", own]}
        row = list(csv.reader(io.StringIO(exported(client, **options))))[1]
        assert row == ["'" * name.startswith("=") + name] * 2
        tokens = markdown.parse(exported(client, format="markdown", **options))
        cells = [token.children for token in tokens if token.type == "inline"][2:4]
        assert [[(part.type, part.content) for part in cell] for cell in cells] == [
            [("text", name.replace("\n", " "))]
        ] * 2
        assert next(client.rows(table=table))[own] == name


def test_csv_quotes_every_start_of_a_formula_and_leaves_numbers_alone():
    for text in ("=1+1", "+1", "-cmd", "@SUM(A1)", "\t=1", "  =1"):
        assert csv_cell(text) == f"'{text}"
    assert csv_cell(-1.5) == -1.5


def test_password_in_a_url_is_not_exported(client):
    with Seeder(client.context.store) as seed:
        seed.run(label="from redis://me:hunter2@host")
    assert {row["label"] for row in client.rows()} == {"from redis://me:***@host"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "cvs"}, "Did you mean 'csv'"),
        ({"table": "layer"}, "Did you mean 'layers'"),
        ({"columns": ["median"]}, "Did you mean 'median_ms'"),
        ({"modle": "x"}, "Did you mean 'model'"),
        ({"since": "yesterday"}, "neither a date nor an age"),
    ],
)
def test_wrong_request_is_explained_and_leaves_the_file_alone(client, tmp_path, options, message):
    (target := tmp_path / "out.csv").write_text(earlier := "job_id\nfirst\n")
    with pytest.raises(BadInput, match=message):
        client.export(output=target, **options)
    assert target.read_text() == earlier


def test_empty_store_exports_a_header_and_has_no_last_run(client):
    assert exported(client, columns=["job_id", "model"]) == "job_id,model\n"
    with pytest.raises(NotFound):
        client.rows("last")
