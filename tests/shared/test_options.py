import codecs
import runpy
from pathlib import Path

import click
import pytest

from trtq.cli.flags import RunCommand, given_options, option_flags
from trtq.shared.errors import BadInput
from trtq.shared.files import read_toml
from trtq.shared.formats.trtexec_command import arguments_for
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options
from trtq.shared.settings import Settings

ROOT = Path(__file__).parents[2]
INPUTS = [Tensor(name="x:0", dtype="float32", shape=("batch", 8))]
TOML = """\
max-aux-streams = 2  # é
tf32 = false
tactic_sources = ["-JIT_CONVOLUTIONS"]
memory_pools = {workspace = 2048}
shapes = {"x:0" = [4, 8]}
"""


def from_flags(*arguments):
    command = RunCommand(
        "submit", params=[*option_flags(), click.Option(["--skipInference"], is_flag=True)]
    )
    return Options.of(given_options(command.make_context("submit", list(arguments)).params))


def test_flags_trtexec_toml_and_python_mean_the_same():
    Path("options.toml").write_text(TOML)
    python = Options.of(
        {
            "max_aux_streams": 2,
            "tf32": False,
            "tactic_sources": {"JIT_CONVOLUTIONS": False},
            "memory_pools": {"workspace": "2G"},
            "shapes": {"x:0": (4, 8)},
        }
    )
    ours = "--max-aux-streams 2 --no-tf32 --tactic-sources=-JIT_CONVOLUTIONS --memory-pools workspace:2GiB"
    theirs = "--maxAuxStreams=2 --noTF32 --tacticSources=-JIT_CONVOLUTIONS --memPoolSize=workspace:2048MiB"
    assert from_flags(*ours.split(), "--shapes", "x:0:4x8") == python
    assert from_flags(*theirs.split(), "--shapes='x:0':4x8") == python
    assert from_flags("--config", "options.toml") == python
    assert from_flags("--config", "options.toml", "--tf32").tf32 is True
    assert Options.of(python.given()) == python


def test_a_file_saved_on_windows_reads_the_same_or_is_refused_for_its_encoding():
    Path("plain.toml").write_text(TOML)
    Path("windows.toml").write_bytes(codecs.BOM_UTF8 + TOML.replace("\n", "\r\n").encode())
    assert read_toml("windows.toml") == read_toml("plain.toml")
    for encoding in ("utf-16", "cp1252"):
        Path("windows.toml").write_text(TOML, encoding)
        with pytest.raises(BadInput, match="is not UTF-8 text"):
            read_toml("windows.toml")


def test_paths_in_a_file_are_relative_to_it():
    Path("job").mkdir()
    Path("job/options.toml").write_text("inputs = 'data\\in.npz'")
    assert from_flags("--config", "job/options.toml").inputs == "job/data/in.npz"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("precison = 'fp16'", "no option 'precison' in 'o.toml'. Did you mean 'precision'"),
        ("optimization_level = 9", "'optimization_level' in 'o.toml': .* less than or equal to 5"),
        ("duration = nan", "duration"),
        ("shapes = 3", "shapes"),
        ("precision = ", "not valid TOML"),
        ("# " + "x" * 2**20, "may hold 1.0 MiB"),
    ],
    ids=range(6),
)
def test_a_mistake_in_a_file_is_named(content, problem):
    Path("o.toml").write_text(content)
    with pytest.raises(BadInput, match=problem):
        from_flags("--config", "o.toml")


@pytest.mark.parametrize(
    "flag", ["--best", "--useManagedMemory", "--sparsity=force", "--idleTime=5"]
)
def test_a_trtexec_flag_that_trtq_lacks_is_refused_by_name(flag):
    with pytest.raises(BadInput, match=f"no equivalent of trtexec's {flag.partition('=')[0]}"):
        from_flags(flag)


def test_a_password_for_remote_tuning_is_refused_unseen():
    with pytest.raises(BadInput, match="holds a password") as refusal:
        from_flags("--remoteAutoTuningConfig=ssh://me:hunter2@device")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("version", ["10.16.1.11", "11.4.0.106"])
def test_the_trtexec_command_reads_back_as_the_same_request(version):
    options = from_flags(
        *"--profile batch=1:2:4 --profile batch=8 --use-profile 1 --no-tf32 --refittable".split(),  # noqa: SIM905
        *(
            "--tiling-level=full",
            "--hardware-compatibility=ampere_plus",
            "--preview=+aliasedPluginIO1003",
        ),
        *("--memory-pools=workspace:0.5G", "--duration=2", "--streams=2", "--strict-nans"),
    )
    plan = plan_shapes(INPUTS, options)
    spec = Spec(kind="build", requested=options.given(), plan=plan)
    arguments, lacking = arguments_for(
        spec, Toolchain(flavour="tensorrt", version=version), True, True
    )
    again = from_flags(*arguments)
    assert lacking == ["--strict-nans"]
    assert plan_shapes(INPUTS, again) == plan
    ignored = {"profiles": None, "shapes": None, "strict_nans": None}
    assert again.replace(**ignored) == options.replace(**ignored)
    assert ("--useCudaGraph" in arguments) is version.startswith("10")


def test_flags_outrank_the_environment_which_outranks_the_file(monkeypatch):
    Path("trtq.toml").write_text("broker_url = 'redis://file'\nlease = 20\n[options]\nseed = 3")
    assert Settings.load().broker_url == "redis://file"
    monkeypatch.setenv("TRTQ_BROKER_URL", "redis://:secret@environment")
    assert Settings.load().broker_url == "redis://:secret@environment"
    assert "secret" not in repr(Settings.load())
    settings = Settings.load(broker_url="redis://flag")
    assert (settings.broker_url, settings.lease, settings.options) == (
        "redis://flag",
        20,
        {"seed": 3},
    )


def test_the_reference_page_is_current():
    page = runpy.run_path(ROOT / "scripts/option_reference.py")["page"]()
    assert (ROOT / "docs/options.md").read_text() == page + "\n", "run make docs"
