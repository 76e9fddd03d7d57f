"""The commands about toolchains, caches and the store."""

import click

from trtq.cli.common import Call, Parsed, command, examples
from trtq.cli.render.terminal import line, table, when
from trtq.shared.text import counted
from trtq.shared.units import format_size, parse_seconds, parse_size


@click.group(epilog=examples("trtq toolchain add tensorrt-rtx==1.4.0.76"))
def toolchain() -> None:
    """Add, list and remove the TensorRT versions of this host."""


@command(
    "trtq toolchain add tensorrt-rtx==1.4.0.76",
    "trtq toolchain add --path /opt/tensorrt-10.16",
    group=toolchain,
    name="add",
)
@click.argument("requirement", required=False)
@click.option("--path", metavar="DIR", help="Use a folder that pip install --target filled.")
def add_toolchain(call: Call, requirement: str | None, path: str | None) -> None:
    """Install a TensorRT version in a folder of its own. This host's workers offer it at once."""
    if requirement:
        call.progress.message("Installing with pip; this may take some minutes.")
    added = call.client.add_toolchain(requirement, path=path)
    call.emit(
        added,
        lambda: line(f"Added {added.name}. Use it with --on toolchain={added.toolchain.version}"),
    )


@command("trtq toolchain list", group=toolchain, name="list")
def list_toolchains(call: Call) -> None:
    """List this host's toolchains. The first is the default."""
    found = call.client.toolchains()
    rows = [[each.name, each.path or "installed with trtq"] for each in found]
    call.emit(found, lambda: table(["toolchain", "where"], rows, empty="No TensorRT here."))


@command("trtq toolchain remove 1.4.0.76", group=toolchain, name="remove")
@click.argument("name")
def remove_toolchain(call: Call, name: str) -> None:
    """Remove an added toolchain. A folder that was added with --path is left as it is."""
    removed = call.client.remove_toolchain(name)
    call.emit({"removed": removed}, lambda: line(f"Removed {removed}."))


@click.group(epilog=examples("trtq cache list"))
def cache() -> None:
    """List, import, export and clear the caches that workers share."""


@command("trtq cache list", group=cache, name="list")
def list_caches(call: Call) -> None:
    """List timing caches, runtime caches and reference outputs."""
    found = call.client.caches()
    rows = [
        [c.key[:8], c.kind, c.description, format_size(c.bytes), when(c.updated_at)] for c in found
    ]
    call.emit(
        found, lambda: table(["key", "kind", "for", "size>", "updated"], rows, empty="No caches.")
    )


@command("trtq cache export 7c1e -o timing.cache", group=cache, name="export")
@click.argument("key")
@click.option("-o", "--output", metavar="FILE", required=True)
def export_cache(call: Call, key: str, output: str) -> None:
    """Write a cache in TensorRT's own format, which trtexec reads."""
    call.emit(call.client.export_cache(key, output), lambda: line(f"Wrote {output}."))


@command("trtq cache import timing.cache --toolchain 10.16 --gpu H100", group=cache, name="import")
@click.argument("file", type=click.Path(readable=False))
@click.option("--toolchain", default="", help="The version that wrote it, if there are several.")
@click.option("--gpu", default="", help="The GPU that it was written on, if there are several.")
@click.option("--key", help="Replace this listed cache instead, such as a runtime cache.")
def import_cache(call: Call, file: str, toolchain: str, gpu: str, key: str | None) -> None:
    """Make FILE the timing cache of a toolchain and GPU. The previous one is set aside."""
    imported = call.client.import_cache(file, toolchain=toolchain, gpu=gpu, key=key)
    call.emit(
        imported, lambda: line(f"Imported as {imported.key[:8]}, for {imported.description}.")
    )


@command("trtq cache clear", "trtq cache clear --kind runtime", group=cache, name="clear")
@click.argument("key", required=False)
@click.option(
    "--kind", type=click.Choice(["timing", "runtime", "reference", "conversion", "set-aside"])
)
def clear_caches(call: Call, key: str | None, kind: str | None) -> None:
    """Forget the cache with KEY, those of a kind, or all."""
    cleared = call.client.clear_caches(key, kind=kind)
    call.emit(cleared, lambda: line(f"Cleared {counted(len(cleared), 'cache')}."))


@command("trtq gc --older-than 30d --dry-run", "trtq gc --max-size 200G")
@click.option(
    "--older-than",
    type=Parsed("age", lambda text: parse_seconds(text, bare_unit="d")),
    help="Delete what was not used for this long. A bare number is days.",
)
@click.option(
    "--max-size", type=Parsed("size", parse_size), help="Then delete the oldest, down to this size."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def gc(call: Call, older_than: float | None, max_size: int | None, dry_run: bool) -> None:
    """Delete old models, engines and caches. Results stay, as does what a baseline or live job needs."""
    done = call.client.gc(older_than=older_than, max_size=max_size, dry_run=dry_run)
    call.emit(
        done,
        lambda: line(
            f"{'Would delete' if dry_run else 'Deleted'} {counted(done.files, 'file')} "
            f"({format_size(done.bytes)}), leaving {done.kept_files:,} ({format_size(done.kept_bytes)}), "
            f"of which {done.protected_files:,} are in use or new."
        ),
    )


@click.group(epilog=examples("trtq db upgrade"))
def db() -> None:
    """Look after the database."""


@command("trtq db upgrade", group=db)
def upgrade(call: Call) -> None:
    """Migrate the database to this version's schema. Stop the workers and back it up first."""
    before, after = call.client.upgrade_database()
    change = f"already has schema {after}" if before == after else f"now has schema {after}"
    call.emit({"before": before, "after": after}, lambda: line(f"The database {change}."))
