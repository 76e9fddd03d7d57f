"""One HTML file that needs nothing else: no server, no script and no network."""

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup

from trtq.shared.files import PathLike, check_writable, replacing
from trtq.storage.store import Store
from trtq.web.details import page_about
from trtq.web.rendering import STATIC, environment, render


def write_report(store: Store, id: str, output: PathLike) -> Path:
    path, found = check_writable(output), store.records.find(id)
    template, values = page_about(store, found)
    stylesheet = (STATIC / "trtq.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
    own = {
        "stylesheet": Markup(stylesheet),
        "policy": f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'",
        "log": store.records.log(found.run_id, found.job_id, brief=True) if found.job_id else (),
    }
    page = render(environment(served=False), template, values | own)
    with replacing(output) as draft:
        draft.write_text(page, "utf-8")
    return path
