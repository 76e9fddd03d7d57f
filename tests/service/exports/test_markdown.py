import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from trtq.service.exports.formats import as_text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()|~#!$@=+-.:/<>&; \n\ta1é", "lt;", "script"]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip))
@example("1. first")
@example("    code")
def test_any_text_reads_back_whole_from_a_table_cell_and_a_list_item(text):
    expected = [("text", text.replace("\n", " ").replace("\t", " ").strip())]
    for document in (f"| {as_text(text)} |\n|---|", f"- {as_text(text)}"):
        [inline] = [token for token in PARSER.parse(document) if token.type == "inline"]
        assert [(part.type, part.content) for part in inline.children] == expected


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("input_ids, 1.4.0", "input_ids, 1.4.0"),
        ("@team", r"\@team"),
        ("https://www.example.com", r"https\://www\.example.com"),
    ],
)
def test_ordinary_names_stay_readable_and_links_are_broken(text, written):
    assert as_text(text) == written
