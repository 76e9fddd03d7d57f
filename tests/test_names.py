import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_class_name_means_two_things():
    places = defaultdict(list)
    for package in (
        "cli",
        "client",
        "graph",
        "runtime",
        "service",
        "shared",
        "storage",
        "web",
        "workers",
    ):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    places[node.name].append(str(path.relative_to(ROOT)))
    assert "Client" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
