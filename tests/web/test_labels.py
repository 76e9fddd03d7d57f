from hypothesis import given
from hypothesis import strategies as st

from support.sample_store import BERT_LAYERS
from trtq.web.charts import LONGEST_LABEL, labels

PARTS = st.sampled_from(
    ["/bert/", "layer.0/", "layer.11/", "MatMul", "_myl2_9", " + ", "x" * 40, "é"]
)


def test_labels_keep_the_parts_that_differ():
    found = labels(BERT_LAYERS)
    assert found[0] == "…layer.0/…self/query/MatMul"
    assert found[-1] == "…layer.2/output/dense/MatMul"
    assert labels(["conv1", "relu"]) == ["conv1", "relu"]
    assert labels(["gemm", "gemm"]) == ["gemm (1)", "gemm (2)"]


@given(st.lists(st.lists(PARTS, max_size=9).map("".join), min_size=1, max_size=24))
def test_labels_are_short_and_never_alike(names):
    found = labels(names)
    assert len(set(found)) == len(names)
    assert max(map(len, found)) <= LONGEST_LABEL


def test_a_name_that_ends_in_one_long_word_keeps_a_piece_of_it():
    names = [
        "5 x __myl_AddMaxrSubExpSumDivMulIsnaSele",
        "__myl_CastReshOrGathReshAndSeleAddMaxrSub",
    ]
    assert labels(names) == ["…AddMaxrSubEx…ivMulIsnaSele", "…CastReshOrGa…eleAddMaxrSub"]
