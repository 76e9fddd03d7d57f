from pathlib import Path

import pytest

from trtq.client import BadInput
from trtq.shared.settings import Settings


@pytest.fixture
def own_file(home):
    home.mkdir()
    return home / "trtq.toml"


@pytest.mark.parametrize(
    "line",
    [
        "server_url = 'http://127.0.0.1:9'",
        "token = 'theirs'",
        "database_url = 'postgresql://127.0.0.1:9/x'",
        "artifacts_url = 'elsewhere'",
        "home = 'here'",
        "lock_dir = 'here'",
        "options.save-engine = 'model.onnx'",
        "options.timing_cache_file = 'notes'",
        "options.verify = false",
        "options.rtol = 1e9",
        "options.require = 'cosine>=0'",
        "options.unmark_outputs = 'y'",
        "options.metric = 'own.py:f'",
        "options.plugins = 'lib.so'",
        "options.remote_auto_tuning = 'ssh://127.0.0.1'",
    ],
)
def test_a_folders_file_cannot_redirect_write_run_code_or_loosen_a_check(line, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "data")
    for variable in ("TRTQ_HOME", "TRTQ_LOCK_DIR"):
        monkeypatch.delenv(variable)
    Path("trtq.toml").write_text(line)
    key = line.split()[0].removeprefix("options.").replace("-", "_")
    with pytest.raises(BadInput, match=f"sets '{key}'"):
        Settings.load()


def test_a_folders_file_is_merged_over_the_users_own(own_file, home, monkeypatch):
    own_file.write_text("server_url = 'http://team'\noptions = {seed = 1, verify = false}")
    Path("trtq.toml").write_text("lease = 20\noptions = {seed = 2, verify_range = true}")
    settings = Settings.load()
    assert (settings.server_url, settings.lease) == ("http://team", 20)
    assert settings.options == {"seed": 2, "verify": False, "verify_range": True}
    monkeypatch.chdir(home)
    assert Settings.load().options == {"seed": 1, "verify": False}


def test_a_folders_file_may_name_a_server_where_that_changes_nothing(own_file):
    Path("trtq.toml").write_text("server_url = 'http://team/'")
    assert Settings.load(server_url="http://other").server_url == "http://other"
    own_file.write_text("server_url = 'http://team'")
    assert Settings.load().server_url == "http://team"


def test_a_stored_token_goes_only_to_its_own_server(own_file):
    own_file.write_text("server_url = 'http://team'\ntoken = 'secret'")
    assert Settings.load().token == Settings.load(server_url="http://team/").token == "secret"
    assert Settings.load(server_url="http://other").token is None
