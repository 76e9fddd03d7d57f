"""Compares any two stored sides, and asks which variant where a side has several."""

from collections.abc import Mapping

from trtq.service.cells import SeveralCells
from trtq.service.rounds.sides import compare_measured, find_side
from trtq.shared.errors import BadInput
from trtq.shared.stats.policy import Policy
from trtq.shared.values import Json
from trtq.storage.baselines import Baselines
from trtq.storage.lists import Listings
from trtq.storage.store import Store
from trtq.web.details import RunDetails

_SIDES = ("baseline", "candidate")


def comparison_page(store: Store, query: Mapping[str, str]) -> Json:
    """A side is an id or a baseline's name, and never a path as on the command line."""
    asked = {side: query.get(side, "").strip() for side in _SIDES}
    found, variants, problem = {}, {}, None
    for side, text in asked.items() if all(asked.values()) else ():
        try:
            found[side] = find_side(store, text, paths=False)
        except SeveralCells as several:
            owner = text.partition(":")[0]
            variants[side] = {f"{owner}:{cell}": cell for cell in several.cells}
        except BadInput as error:
            problem = problem or error
    before, after = map(found.get, _SIDES)
    return {
        "asked": asked,
        "variants": variants,
        "problem": problem,
        "recent": Listings(store.database).runs({}).rows,
        "baselines": sorted({each.name for each in Baselines(store.database).list()}),
        "decision": compare_measured(store, before, after, Policy()) if before and after else None,
        "stored": RunDetails(store),
    }
