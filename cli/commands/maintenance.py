"""The commands about toolchains, caches, the store and shell completion."""

import click
from click.shell_completion import get_completion_class

from trtq.cli.common import AGE, FILE, Call, CommandGroup, Parsed, command, examples
from trtq.cli.render.terminal import size, table
from trtq.shared.text import counted
from trtq.shared.units import parse_size

toolchain = CommandGroup("toolchain", help="Add, list and remove this host's TensorRT versions.")
cache = CommandGroup("cache", help="List, import, export and clear the caches that workers share.")
db = CommandGroup("db", help="Look after the database.")


@toolchain.subcommand(
    "add",
    "trtq toolchain add tensorrt-rtx==1.4.0.76",
    "trtq toolchain add --path /opt/tensorrt-10.16",
)
@click.argument("requirement", required=False)
@click.option("--path", metavar="DIR", help="Use a folder that pip install --target filled.")
def add_toolchain(call: Call, requirement: str | None, path: str | None) -> None:
    """Install a TensorRT version in a folder of its own. This host's workers offer it at once."""
    if requirement:
        call.progress.message("Installing with pip; this may take some minutes.")
    added = call.client.add_toolchain(requirement, path=path)
    call.say(added, f"Added {added.name}. Use it with --on toolchain={added.toolchain.version}")


@toolchain.subcommand("list", "trtq toolchain list")
def list_toolchains(call: Call) -> None:
    """List this host's toolchains. The first is the default."""
    found = call.client.toolchains()
    rows = [[each.name, each.path or "installed with trtq"] for each in found]
    call.emit(found, lambda _: table(["toolchain", "where"], rows, empty="No TensorRT here."))


@toolchain.subcommand("remove", "trtq toolchain remove 1.4.0.76")
@click.argument("name")
def remove_toolchain(call: Call, name: str) -> None:
    """Remove an added toolchain. A folder that was added with --path is left as it is."""
    removed = call.client.remove_toolchain(name)
    call.say({"removed": removed}, f"Removed {removed}.")


@cache.subcommand("list", "trtq cache list")
def list_caches(call: Call) -> None:
    """List timing caches, runtime caches and reference outputs."""
    call.table(
        call.client.caches(),
        ["key", "kind", "for", "size>", "updated"],
        lambda each: [each.key[:8], each.kind, each.description, size(each.bytes), each.updated_at],
        "No caches.",
    )


@cache.subcommand("export", "trtq cache export 7c1e -o timing.cache")
@click.argument("key")
@click.option("-o", "--output", metavar="FILE", required=True)
def export_cache(call: Call, key: str, output: str) -> None:
    """Write a cache in TensorRT's own format, which trtexec reads."""
    call.say(call.client.export_cache(key, output), f"Wrote {output}.")


@cache.subcommand("import", "trtq cache import timing.cache --toolchain 10.16 --gpu H100")
@click.argument("file", type=FILE)
@click.option("--toolchain", default="", help="The version that wrote it, if there are several.")
@click.option("--gpu", default="", help="The GPU that it was written on, if there are several.")
@click.option("--key", help="Replace this listed cache instead, such as a runtime cache.")
def import_cache(call: Call, file: str, toolchain: str, gpu: str, key: str | None) -> None:
    """Make FILE the timing cache of a toolchain and GPU. The previous one is set aside."""
    imported = call.client.import_cache(file, toolchain=toolchain, gpu=gpu, key=key)
    call.say(imported, f"Imported as {imported.key[:8]}, for {imported.description}.")


@cache.subcommand("clear", "trtq cache clear", "trtq cache clear --kind runtime")
@click.argument("key", required=False)
@click.option(
    "--kind", type=click.Choice(["timing", "runtime", "reference", "conversion", "set-aside"])
)
def clear_caches(call: Call, key: str | None, kind: str | None) -> None:
    """Forget the cache with KEY, those of a kind, or all."""
    cleared = call.client.clear_caches(key, kind=kind)
    call.say(cleared, f"Cleared {counted(len(cleared), 'cache')}.")


@command("trtq gc --older-than 30d --dry-run", "trtq gc --max-size 200G")
@click.option(
    "--older-than", type=AGE, help="Delete what was not used for this long. A bare number is days."
)
@click.option(
    "--max-size", type=Parsed("size", parse_size), help="Then delete the oldest, down to this size."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def gc(call: Call, older_than: float | None, max_size: int | None, dry_run: bool) -> None:
    """Delete old models, engines and caches. Results stay, as does what a baseline or live job needs."""
    done = call.client.gc(older_than=older_than, max_size=max_size, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    gone = f"{counted(done.files, 'file')} ({size(done.bytes)})"
    left = f"{done.kept_files:,} ({size(done.kept_bytes)}), of which {done.protected_files:,}"
    call.say(done, f"{verb} {gone}, leaving {left} are in use or new.")


@db.subcommand("upgrade", "trtq db upgrade")
def upgrade(call: Call) -> None:
    """Migrate the database to this version's schema. Stop the workers and back it up first."""
    before, after = call.client.upgrade_database()
    change = f"already has schema {after}" if before == after else f"now has schema {after}"
    call.say({"before": before, "after": after}, f"The database {change}.")


@click.command(
    epilog=examples(
        "trtq completion bash >> ~/.bashrc",
        "trtq completion zsh >> ~/.zshrc",
        "trtq completion fish > ~/.config/fish/completions/trtq.fish",
    )
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and ids in SHELL."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "trtq", "_TRTQ_COMPLETE").source())
