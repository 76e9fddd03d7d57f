"""A suite on a pull request: trials, chosen cells, commits and tags."""

import pytest

from trtq.client import BadInput, NotFound

ONE, TWO = "convnet / batch=1", "convnet / batch=2"


def state(client):
    return client.baselines(history=True), client.cells()


@pytest.mark.parametrize("label", [None, "pr-7"])
def test_trial_is_judged_against_the_baselines_and_changes_nothing(replay, suite, label):
    client = replay.client
    client.run_suite(suite())
    before = state(client)
    replay.script = lambda spec, version: {"factor": 1.5}
    result = client.run_suite(suite(), trial=True, label=label)
    assert (result.counts, result.exit_code, result.name) == ({"slower": 2}, 3, "nightly")
    assert (client.run(result.id).name, state(client)) == (label or "nightly", before)


def test_trial_with_no_baseline_sets_none_and_does_not_pass(replay, suite):
    result = replay.client.run_suite(suite(), trial=True)
    assert (result.exit_code, state(replay.client)) == (4, ([], []))
    assert result.cells[0].reason == "It has no baseline, and a trial sets none."
    with pytest.raises(NotFound, match=f"(?s)was a trial.*promote {result.id[:8]}"):
        replay.client.promote()


def test_promotion_takes_a_trial_only_by_its_id_and_says_what_it_replaces(replay, suite):
    client = replay.client
    first, second = client.run_suite(suite()), client.run_suite(suite())
    trial = client.run_suite(suite(), trial=True, label="pr-7")
    assert {(b.run_id, b.replaces) for b in client.promote()} == {(second.id, first.id)}
    accepted = {(b.name, b.run_id, b.replaces) for b in client.promote(trial.id)}
    assert accepted == {("nightly", trial.id, second.id)}


@pytest.mark.parametrize(
    ("change", "verdict"), [({"factor": 1.5}, "slower"), ({"outputs": 2.0}, "broken")]
)
def test_promotion_names_the_regressions_that_it_accepts(replay, suite, change, verdict):
    replay.client.run_suite(suite())
    replay.script = lambda spec, version: change
    replay.client.run_suite(suite())
    replay.messages.clear()
    replay.client.promote(cells=["batch=1"])
    [said] = replay.messages
    assert said.startswith(f"Accepted, although it was {verdict}: {ONE}. The ")


def test_promotion_takes_a_suites_name_and_the_words_that_chose_its_cells(replay, suite):
    client = replay.client
    client.run_suite(suite())
    night = client.run_suite(suite())
    client.run_suite(suite(), trial=True)
    client.run_suite(suite("rounds = 1"), label="weekly")
    promoted = client.promote("nightly", cells=["convnet"])
    assert [(b.cell, b.run_id) for b in promoted] == [(ONE, night.id), (TWO, night.id)]


def test_an_empty_cell_does_not_stand_for_all(replay, suite):
    client = replay.client
    client.run_suite(suite("rounds = 1"))
    with pytest.raises(BadInput, match="--cell is empty"):
        client.run_suite(suite(), cells=[""])
    with pytest.raises(BadInput, match="--cell is empty"):
        client.promote(cells=[" "])
    with pytest.raises(BadInput, match="several cells"):
        client.remove_baseline("nightly", cell="")


def test_repro_is_of_the_side_that_regressed(replay, suite, model):
    client = replay.client
    client.run_suite(suite())

    def script(spec, version):
        changed = spec.options.optimization_level == 1 and "2" in str(spec.options.dim)
        return {"factor": 1.5 if changed else 1}

    replay.script = script
    night = client.run_suite(suite(), optimization_level=1)
    paired = client.compare_paired(model, configs=[{}, {"optimization_level": 1}], rounds=1)
    assert client.repro(night.id).notes[0].startswith(f"This is '{TWO}',")
    for run in (night, paired):
        assert "--builderOptimizationLevel=1" in client.repro(run.id).command


def test_a_model_is_not_taken_for_a_suite_in_another_encoding(replay, model):
    with pytest.raises(BadInput, match="is not UTF-8 text, which TOML must be"):
        replay.client.run_suite(model)


def test_trial_and_nightly_run_do_not_resume_each_other(replay, suite):
    night = replay.client.start_suite(suite())
    trial = replay.client.start_suite(suite(), trial=True)
    assert trial != night == replay.client.start_suite(suite())


def test_cells_that_were_not_asked_for_are_not_missing_and_keep_their_baselines(replay, suite):
    client = replay.client
    first = client.run_suite(suite())
    result = client.run_suite(suite(), cells=["BATCH=2"])
    assert ([cell.name for cell in result.cells], result.exit_code) == ([TWO], 0)
    client.promote()
    assert [(b.cell, b.run_id) for b in client.baselines()] == [(ONE, first.id), (TWO, result.id)]
    with pytest.raises(NotFound, match="suite 'nightly' has no cell 'batch=3'"):
        client.run_suite(suite(), cells=["batch=3"])


def test_chosen_cell_brings_the_cell_that_it_is_judged_against(replay, suite):
    file = suite("rounds = 1\nbaseline_toolchain = '1.3'", "toolchains = ['1.3', '1.4', '1.5']")
    names = [cell.name for cell in replay.client.run_suite(file, cells=["1.5"]).cells]
    assert names == ["convnet / 1.3", "convnet / 1.5"]


def test_history_names_the_commits_between_which_the_level_shifted(replay, suite):
    file = suite("rounds = 1", "shapes = ['batch=2']")
    for night in range(10):
        replay.script = lambda spec, version, night=night: {"factor": 1.3 if night >= 6 else 1}
        replay.client.run_suite(file, commit=str(night) * 40)
    [shift] = replay.client.history("convnet").shifts
    assert shift.commits == "555555555555..666666666666"


def test_every_kind_of_run_keeps_its_commit_and_tags(replay, model, suite):
    client, about = replay.client, {"commit": " ABC123\n", "tag": {"pr": "7"}}
    measured = client.submit(model, **about)
    for found in (
        measured,
        client.compare(measured.id, measured.id, **about),
        client.locate(measured.id, **about),
        client.compare_paired(model, toolchains=["1.4", "1.5"], rounds=1, **about),
        client.bisect(model, ["1.4", "1.5"], rounds=1, **about),
        client.sweep(model, batches=[1], precision="fp32", rounds=1, **about),
        client.run_suite(suite("rounds = 1"), **about),
    ):
        run = client.run(found.id)
        assert (run.commit, run.tags) == ("abc123", {"pr": "7"}), run.kind


def test_what_is_not_a_hash_is_refused_as_a_commit(replay, model):
    with pytest.raises(BadInput, match="'HEAD' is not a commit's hash"):
        replay.client.submit(model, commit="HEAD")


def test_report_of_a_trial_names_it_with_its_commit_and_tags(replay, suite, tmp_path):
    about = {"commit": "abc123", "tag": {"pr": "7"}}
    replay.client.run_suite(suite(), trial=True, cells=["batch=1"], markdown="report.md", **about)
    heading = (tmp_path / "report.md").read_text().partition("\n")[0]
    assert heading == "# Suite nightly (trial, some cells, commit abc123, pr=7)"


def test_promote_command_says_what_it_passes_over_and_what_it_replaces(replay, suite, trtq):
    file = suite("rounds = 1")
    first, second, trial = (replay.client.run_suite(file, trial=n == 2) for n in range(3))
    done = trtq("baseline", "promote")
    assert f"Passing over run {trial.id[:8]}, which was a trial." in done.stderr
    assert f"Run {second.id[:8]} is now the baseline of 2 cells" in done.stdout
    assert f"It replaces run {first.id[:8]} in 2 cells." in done.stdout
