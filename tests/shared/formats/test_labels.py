import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.shared.errors import BadInput
from trtq.shared.formats.labels import read_labels

FILES = {"b1.npz": 1, "b2.npz": 1, "b10.npz": 1}


def read(content, name="labels.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(Path(name), FILES)


@pytest.mark.parametrize(
    "content",
    [
        "7\n0\n12\n",
        "\ufeff7\r\n0\r\n12",
        "7\r0\r12\r",
        "\n 7 \n\n0\n12\n\n",
        "7, 0, 12",
        "7 0\t12",
        "[7, 0, 12]\n",
        "# classes\n7.000000000000000000e+00\n0.0\n1.2e+01\n",
        'label\n"7"\n"0"\n"12"\n',
        "id;Label;score\n5;7;0,5\n6;0;0,1\n9;12;0,2\n",
        ",label\n0,7\n1,0\n2,12\n",
        ",label,\n0,7,\n1,0,\n2,12,\n,,\n",
        "image label\nn01.JPEG  7\nn02.JPEG  0\nn03.JPEG 12\n",
        'name,class\n"cat, tabby",7\ndog,0\nowl,12\n',
        "text\tlabel\n42\t7\nfine, thanks\t0\nno\t12\n",
        "catégorie;label\na;7\né;0\nc;12\n".encode("cp1252"),
        "file,label\ndata\\b1.npz,7\ndata\\b10.npz,12\ndata\\b2.npz,0\n",
    ],
)
def test_text_as_users_save_it_gives_the_same_labels(content):
    labels = read(content)
    assert labels.tolist() == [7, 0, 12] and labels.dtype.kind == "i"


@pytest.mark.parametrize(
    "document",
    [
        [7, 0, 12],
        {"labels": [7, 0, 12], "split": "val"},
        [{"id": 1, "label": 7}, {"id": 2, "label": 0}, {"id": 3, "label": 12}],
        {"b1": 7, "b10": [12], "b2": 0},
        {"file": ["b10.npz", "b1.npz", "b2.npz"], "label": [12, 7, 0]},
        {"id": ["s1", "s2", "s10"], "label": [7, 0, 12]},
        ["7", "0", "12"],
    ],
)
def test_json_in_its_usual_forms_gives_the_same_labels(document):
    assert read("\ufeff" + json.dumps(document), "labels.JSON").tolist() == [7, 0, 12]


def test_arrays_keep_their_shape_and_fractions():
    np.save("a.npy", np.array([[7.0, 0], [12, 1]]))
    np.savez("b.npz", paths=[1, 2], y=[0.5, 2])
    assert read_labels(Path("a.npy"), {}).tolist() == [[7, 0], [12, 1]]
    assert read_labels(Path("b.npz"), {}).tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "it is empty"),
        ("cat\ndog\n", "line 1 is 'cat', and should have one number"),
        ("7\n0\nTotal\n", "line 3 is 'Total'"),
        ("id,label\n0,7\n1,\n2,12\n", "line 3 is '1,', and should have a number under 'label'"),
        ("id,label\n0,\n1,\n2,\n", "line 2 is '0,'"),
        ("image,width\na.jpg,640\nb.jpg,480\n", "line 1 is 'image,width'"),
        ("file,label\nb1.npz,N/A\nb2.npz,0\n", "line 2 is 'b1.npz,N/A'"),
        ("id,label\ns2,7\ns0,0\ns1,12\n", "in its column 'id', s0 comes after s2"),
        ("id,label\n2,7\n,0\n1,12\n", "in its column 'id', a blank comes after 2"),
        ("label,target\n1,2\n", "name just one of them"),
        ("7\n1e999\n", "NaN or infinite"),
        ("4,7\n9,0\n", "line 1 is '4,7'"),
        ("7\n0\n".encode("utf-16"), "save it as UTF-8"),
        ("name,label\nb1.npz,7\nb2.npz,0\nb3.npz,12\n", "the file 'b3', which is not among"),
        ("name,label\n1.npz,7\n2.npz,0\n3.npz,12\n", "the file '1', which is not among"),
        ("file,label\n1,7\n2,0\n3,12\n", "the file '1', which is not among"),
        ("file,label\nb1,7\nb1,0\nb10,12\n", "2 labels for 'b1', which holds 1 row"),
    ],
)
def test_labels_that_could_be_misread_are_refused_with_the_cause(content, problem):
    with pytest.raises(BadInput, match=problem):
        read(content)


def test_rows_that_are_out_of_order_are_refused_alike_in_csv_and_json():
    rows = [{"id": 0, "label": 7}, {"id": 2, "label": 12}, {"id": 1, "label": 0}]
    for content, name in ((json.dumps(rows), "l.json"), ("id,label\n0,7\n2,12\n1,0\n", "l.csv")):
        with pytest.raises(BadInput, match="in its column 'id', 1 comes after 2"):
            read(content, name)
    with pytest.raises(BadInput, match="in its column 'id', 1 comes after 2"):
        read('{"id": [0, 2, 1], "label": [7, 12, 0]}', "l.json")
    with pytest.raises(BadInput, match="lists of one length"):
        read('{"file": ["b2", "b1", "b10"], "label": [7, 12, 0, 1]}', "l.json")
    with pytest.raises(BadInput, match="the file '0', which is not among"):
        read('{"0": 7, "2": 12, "1": 0}', "l.json")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


@given(st.text('01.e-,;\t "\n\r#[]{}:ab', max_size=30), st.sampled_from(["csv", "json", "npy"]))
def test_any_text_gives_finite_labels_or_a_refusal(folder, text, suffix):
    with suppress(BadInput):
        assert np.isfinite(read(text, folder / f"labels.{suffix}")).all()
