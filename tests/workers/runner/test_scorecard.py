import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine

from trtq.shared.datasets.rows import Piece
from trtq.shared.formats.arrays import numpy_type
from trtq.shared.model.requirements import parse_requirement
from trtq.shared.options import Options
from trtq.shared.verification.expected import usual_rows
from trtq.workers.runner.scorecard import Scorecard

SEEDS = st.integers(0, 2**32)


def score(ours, theirs, labels=None, cuts=(), feed=None, usual=(), **options):
    """Takes one output or several by name, and cuts the rows into batches at `cuts`."""
    ours, theirs = ({"y": a} if isinstance(a, np.ndarray) else a for a in (ours, theirs))
    card = Scorecard(Options.of(options), ours, labels, theirs is not None, (), ["y", "indices"])
    card.usual = dict(usual)
    for rows in np.split(np.arange(len(next(iter(ours.values())))), cuts):
        part = (side and {name: a[rows] for name, a in side.items()} for side in (ours, theirs))
        card.add(Piece("b", feed or {}, len(rows)), *part)
    return card


def score_row_by_row(ours, theirs):
    batches = [{"y": row[None]} for row in theirs]
    return score(ours, theirs, cuts=range(1, len(ours)), usual=usual_rows(batches[0], batches))


def pair(seed, shape=(30, 12), noise=0.5):
    rng = np.random.default_rng(seed)
    theirs = rng.normal(0, 1, shape).astype("f")
    return theirs + rng.normal(0, noise, shape).astype("f"), theirs


@given(SEEDS, st.sets(st.integers(1, 29)))
def test_figures_are_the_textbook_ones_however_the_rows_are_batched(seed, cuts):
    ours, theirs = (side.astype("d") for side in pair(seed))
    labels = np.random.default_rng(seed).integers(0, 12, 30)
    cosines = [1 - cosine(a, b) for a, b in zip(ours, theirs, strict=True)]
    right = {
        "cosine": np.mean(cosines),
        "cosine_min": min(cosines),
        "snr": 20 * np.log10(np.linalg.norm(theirs) / np.linalg.norm(ours - theirs)),
        "top1_agreement": np.mean(ours.argmax(1) == theirs.argmax(1)),
    }
    for k in (1, 5):
        a, b = ((np.argsort(-s)[:, :k] == labels[:, None]).any(1).mean() for s in (ours, theirs))
        right |= {f"top{k}": a, f"reference_top{k}": b, f"top{k}_drop": b - a}
    assert score(ours, theirs, labels, sorted(cuts)).figures() == pytest.approx(right)


@given(SEEDS, st.sampled_from(["float16", "bfloat16", "float32", "float64"]))
def test_equal_outputs_meet_the_strictest_requirement(seed, dtype):
    values = pair(seed)[0].astype(numpy_type(dtype))
    values[3] = 0
    figures = score(values, values.copy(), cuts=[7]).figures()
    assert figures == {"cosine": 1, "cosine_min": 1, "snr": 200, "top1_agreement": 1}


@given(SEEDS, st.sampled_from([-30, -100, -1e4, -1e9, np.finfo("f").min, -np.inf, 1e6]))
def test_masks_do_not_raise_the_cosine_of_the_rest(seed, mask):
    ours, theirs = pair(seed)[1], pair(seed + 1)[1]
    plain = score(ours[:, :6], theirs[:, :6]).figures()
    ties = {"top1_agreement": 1} if mask > 0 else {}
    ours[:, 6:] = theirs[:, 6:] = mask
    assert score(ours, theirs).figures() == pytest.approx(plain | ties)


@pytest.mark.parametrize("bias", [10, 1e4, 20 * np.arange(12)])
def test_a_large_bias_does_not_raise_the_cosine(bias):
    ours, theirs = (side.astype("d") for side in pair(0))
    assert score(ours + bias, theirs + bias).figures()["snr"] == pytest.approx(6, abs=1)
    assert score(0 * ours + bias, theirs + bias).figures()["cosine"] < 0.5


@pytest.mark.parametrize(("name", "hides"), [("attention_mask", 0), ("key_padding_mask", 1)])
def test_padded_positions_do_not_count(name, hides):
    ours, theirs = pair(0, (4, 50, 16))
    ours[:, 5:] = theirs[:, 5:]
    mask = np.tile(np.where(np.arange(50) < 5, 1 - hides, hides), (4, 1))
    real = score(ours[:, :5], theirs[:, :5]).figures()["cosine"]
    assert score(ours, theirs, feed={name: mask}).figures()["cosine"] == pytest.approx(real)


def test_only_what_can_be_class_scores_has_an_agreement_unless_it_is_asked_for():
    ours, theirs = ({"hidden": side} for side in pair(0))
    assert "top1_agreement" not in score(ours, theirs).figures()
    assert "top1_agreement" in score(ours, theirs, require="top1_agreement>=0.99").figures()
    both = [side | {"y": side["hidden"]} for side in (ours, theirs)]
    assert score(*both, require="top1_agreement>=0.99").required_outputs == {"y"}


def test_a_random_output_is_not_held_to_the_references_draw():
    outputs = dict(zip(("noise", "y"), pair(0), strict=True))
    card = Scorecard(Options.of({"require": "cosine>0"}), outputs, None, True, random=["noise"])
    assert card.required_outputs == {"y"}


@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e30, np.finfo("f").min])
def test_a_mask_that_is_lost_counts_against_the_output(mask):
    ours, theirs = pair(0, noise=0)
    theirs[:, 0] = mask
    assert score(ours, theirs).figures()["cosine"] < 0.5


@pytest.mark.parametrize("ours_is", [-np.inf, -65504])
@pytest.mark.parametrize("mask", [-1e8, -1e9, -np.inf])
def test_a_mask_may_be_of_another_depth(mask, ours_is):
    ours, theirs = pair(0, noise=0)
    ours[:, 0], theirs[:, 0] = ours_is, mask
    assert score(ours, theirs).figures()["snr"] == 200


@pytest.mark.parametrize("cuts", [(), range(1, 30)])
@pytest.mark.parametrize("ours_is", [-np.inf, -9500])
def test_values_that_only_reach_as_deep_as_a_mask_are_judged(ours_is, cuts):
    theirs = np.linspace(-800, -96_000, 360, dtype="f").reshape(30, 12)
    ours = np.where(theirs < -65504, ours_is, theirs)
    card = score(ours, theirs, cuts=cuts, require="snr>=30")
    assert [check.passed for check in card.judge(card.figures())] == [False]


@pytest.mark.parametrize("deep", [np.s_[:, 1:], np.s_[3, 1:3]])
def test_deep_values_that_spread_or_are_few_are_no_mask_beside_small_ones(deep):
    ours, theirs = pair(0, noise=0)
    theirs[deep] = np.random.default_rng(0).uniform(-115_000, -70_000, theirs[deep].shape)
    ours[deep] = -np.inf
    assert "NaN or infinity" in score(ours, theirs).lost["snr"]
    assert "NaN or infinity" in score_row_by_row(ours, theirs).lost["snr"]


def test_deep_values_at_one_level_are_no_mask_beside_padding():
    theirs = np.where(np.tri(30, 12), 60 * pair(0)[1] - 70_000, 0)
    assert "NaN or infinity" in score(np.where(theirs, -np.inf, 0), theirs).lost["snr"]
    assert score(np.where(theirs, -70_000.0, 0), theirs).figures()["snr"] < 1


@given(st.sets(st.integers(0, 359), min_size=1), st.sets(st.integers(1, 29)))
def test_a_mask_may_overflow_however_few_its_values_and_however_the_rows_are_batched(at, cuts):
    ours, theirs = pair(0, noise=0)
    ours.flat[[*at]], theirs.flat[[*at]] = -np.inf, -1e9
    ours[5], theirs[5] = -np.inf, -2e9
    assert score(ours, theirs, cuts=cuts).figures()["snr"] == 200


@pytest.mark.parametrize("mask", [-1e4, -1e9])
@pytest.mark.parametrize("shown", [np.eye(30, 12, dtype=bool), np.tri(30, 12, dtype=bool)])
def test_the_zeros_beside_a_mask_are_measured(mask, shown):
    theirs = np.where(shown, 0, pair(0)[1] + mask)
    assert score_row_by_row(theirs, theirs).figures()["snr"] == 200
    assert score_row_by_row(theirs + 1, theirs).figures()["snr"] < 0


def test_an_output_of_nothing_but_masks_does_not_pass_beside_a_right_one():
    _, right = pair(0)
    card = score({"y": right, "deep": right - np.inf}, {"y": right, "deep": right - 1e9})
    assert "snr" not in card.figures() and "'deep' has nothing but masks" in card.lost["snr"]


@pytest.mark.parametrize("mask", [-1e4, -1e6, -1e9])
def test_a_few_masked_classes_leave_the_figures_as_they_are(mask):
    sides = pair(0, (64, 96), noise=0.08)
    plain = score(*sides).figures()
    masked = score(*(np.pad(side, ((0, 0), (0, 4)), constant_values=mask) for side in sides))
    assert masked.figures() == pytest.approx(plain, rel=1e-3)


def test_a_mask_that_saturated_hides_no_wrong_scores():
    _, theirs = pair(0)
    ours = -theirs
    ours[:, 0], theirs[:, 0] = -65504, -1e6
    assert score(ours, theirs).figures()["cosine"] < 0.5


def test_outputs_of_one_value_a_sample_are_one_vector():
    ours, theirs = np.array([[1.0], [9], [1]]), np.array([[9.0], [1], [1]])
    figures = score(ours, theirs, cuts=[1]).figures()
    assert figures["cosine"] == pytest.approx(19 / 83) and "top1_agreement" not in figures


def test_equal_scores_earn_no_more_than_argmax_would():
    figures = score(np.zeros((10, 10)), None, np.arange(10)).figures()
    assert figures == {"top1": 0.1, "top5": 0.5}


@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 4, 3, 5), 1), ((6, 7, 4), 2), ((6, 4, 7), 1), ((6, 4, 1, 1), 1)]
)
def test_labels_for_each_pixel_or_token_find_their_axis_and_skip_negative_ones(shape, axis):
    ours, theirs = pair(0, shape)
    labels = theirs.argmax(axis).squeeze()
    labels[0] = -100
    figures = score(ours, theirs, labels, cuts=[2]).figures()
    assert figures["reference_top1"] == 1
    assert figures["top1"] == np.mean(ours.argmax(axis).squeeze()[1:] == labels[1:])


def test_after_topk_the_indices_are_the_classes_and_not_the_sorted_values():
    sides = [{"values": -np.sort(-s)[:, :5], "indices": np.argsort(-s)[:, :5]} for s in pair(0)]
    labels = pair(0)[1].argmax(1)
    card, plain = score(*sides, labels), score(*pair(0), labels).figures()
    assert [card.figures()[k] for k in ("top1", "top5")] == [plain["top1"], plain["top5"]]
    assert score(*sides).covers["top1_agreement"] == card.covers["top1"] == ("indices",)


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda y: np.where(np.arange(30)[:, None] == 29, np.nan, y), "NaN or infinity"),
        (lambda y: np.where(np.arange(30)[:, None] == 29, np.inf, y), "NaN or infinity"),
        (lambda y: y[:, :11], "has shape"),
    ],
)
def test_a_requirement_that_cannot_be_evaluated_does_not_pass(spoil, why):
    ours, theirs = pair(0)
    wanted = ["cosine>=-1", "snr<1000", "top1>=0", "top1_agreement>=0"]
    card = score(spoil(ours), theirs, np.zeros(30, int), [10], require=wanted)
    checks = card.judge(card.figures())
    assert [(c.passed, c.value, why in c.problem) for c in checks] == [(False, None, True)] * 4


def test_without_a_reference_only_the_labels_can_be_required():
    card = score(pair(0)[0], None, np.zeros(30, int), require=["top1>=0", "top1_drop<=1"])
    assert [check.passed for check in card.judge(card.figures())] == [True, False]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" Cosine >= .99 ", "cosine>=0.99"),
        ("top-1 drop ≤ 0.7%", "top1_drop<=0.007"),
        ("SNR[out:0]>30 dB", "snr[out:0]>30"),
        ("myMAP[a[0]>1]<1e-3", "myMAP[a[0]>1]<0.001"),
    ],
)
def test_requirements_are_read_as_people_type_them(typed, meant):
    assert str(parse_requirement(typed)) == meant


@given(
    st.floats(allow_nan=False, allow_infinity=False, width=32), st.text("a:/[]<>= 0é", min_size=1)
)
def test_a_stored_requirement_reads_back_the_same(bound, output):
    wanted = parse_requirement("cosine>=0")._replace(bound=bound, output=output)
    assert parse_requirement(str(wanted)) == wanted
