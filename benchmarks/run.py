"""Measures trtq beside its references, and prints the tables of docs/performance.md.

python benchmarks/run.py                # every row that this machine can measure
python benchmarks/run.py submit start_up    # some of them
"""

import argparse
import compileall
import sys
import tempfile
import traceback
from importlib.util import find_spec
from pathlib import Path

import on_cpu
import on_gpu
import verdicts
from data_set import data_set
from gpu_state import added_layer, one_state
from grid import MODEL as GRID_MODEL
from grid import grid
from harness import Bench, run
from http_api import followers, transfers
from lowering import lowered, lowering
from models import NAMES, write_tiny
from precisions import precisions
from server_load import server_load
from serving import calls, capacity

from trtq.workers.host.gpus import visible_gpus

WITH_GPU = {
    row.__name__: row
    for row in (
        on_gpu.submit,
        on_gpu.fidelity,
        on_gpu.handover,
        on_gpu.paired,
        grid,
        lowered,
        capacity,
        calls,
        precisions,
        one_state,
        added_layer,
        *verdicts.ROWS,
    )
}
ROWS = WITH_GPU | {
    row.__name__: row
    for row in (*on_cpu.ROWS, lowering, server_load, data_set, followers, transfers)
}
REHEARSED = [row.__name__ for row in (on_gpu.submit, grid, *verdicts.ROWS)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--models", type=Path, help="where to keep the exported models")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help=f"try rows with no GPU, on ONNX Runtime and tiny models: {', '.join(REHEARSED)}",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row '{min(unknown)}'; choose among {', '.join(ROWS)}")
    able = [name for name in ROWS if name not in WITH_GPU or visible_gpus()]
    able = REHEARSED if arguments.rehearse else able
    chosen = arguments.rows or able
    for name in chosen:
        if name not in able:
            parser.error(f"the row '{name}' needs a GPU")
    _compile_trtq()
    with tempfile.TemporaryDirectory(prefix="trtq-bench-") as folder:
        Path(folder).chmod(0o711)
        models = (not arguments.rehearse and arguments.models) or Path(folder, "models")
        bench = Bench(Path(folder), models.absolute(), arguments.repeats, arguments.rehearse)
        with_models = WITH_GPU.keys() & set(chosen) - {"capacity", "calls"}
        wanted = [GRID_MODEL] if with_models <= {"grid", "lowered"} else NAMES
        exported = all((bench.models / f"{name}.onnx").exists() for name in wanted)
        exported &= (bench.models / "bert-calibration").exists()
        if bench.rehearsal:
            print("A rehearsal: these figures mean nothing.\n")
            write_tiny(bench.models)
        elif with_models and not exported:
            run(sys.executable, Path(__file__).with_name("models.py"), bench.models, *wanted)
        print("| What | trtq | Reference | Result | Target | Met |\n|---|---|---|---|---|---|")
        if failed := [name for name in chosen if not _measure(name, bench)]:
            raise SystemExit(f"These rows failed: {', '.join(failed)}")


def _measure(name: str, bench: Bench) -> bool:
    """A row that fails does not cost the others their time on the GPU."""
    try:
        for row in ROWS[name](bench):
            print(row, flush=True)
    except (Exception, SystemExit):
        traceback.print_exc()
        return False
    return True


def _compile_trtq() -> None:
    """As pip does. With PYTHONDONTWRITEBYTECODE, every process of a checkout would do it again."""
    for package in ("cli", "client", "graph", "runtime", "service", "shared", "storage", "workers"):
        compileall.compile_dir(Path(find_spec(f"trtq.{package}").origin).parent, quiet=2)


if __name__ == "__main__":
    main()
