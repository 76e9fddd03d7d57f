"""The commands about the tokens of the HTTP API."""

import os
import sys

import click

from trtq.cli.common import AGE, Call, CommandGroup, command
from trtq.cli.render.terminal import Row, text
from trtq.shared.model.access import Role, Token

token = CommandGroup("token", help="Add, list and remove the tokens that `trtq serve` accepts.")


@token.subcommand(
    "add",
    "trtq token add nightly-ci --role submit --expires 90d",
    "export TRTQ_TOKEN=$(trtq token add ops --role admin)",
)
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role]),
    required=True,
    help="read sees; submit also starts runs and cancels its own; admin does the rest.",
)
@click.option(
    "--expires",
    type=AGE,
    help="It stops working after this long. A bare number is days. [default: never]",
)
def add_token(call: Call, name: str, role: str, expires: float | None) -> None:
    """Make a token, and print it once. Runs that are started with it are recorded under NAME."""
    new = call.client.add_token(name, role=role, expires_in=expires)
    call.progress.message(f"Added {name}, with the role {role}. The token is shown only now.")
    call.say(new, new.token)


def _row(token: Token) -> Row:
    ends = text(token.expires_at or "never") + " (expired)" * token.expired
    return [token.name, token.role, token.created_at, token.created_by, ends]


@token.subcommand("list", "trtq token list")
def list_tokens(call: Call) -> None:
    """List the tokens, without their secrets."""
    none = "No tokens. Try: trtq token add NAME --role submit"
    call.table(call.client.tokens(), ["name", "role", "added", "by", "expires"], _row, none)


@token.subcommand("remove", "trtq token remove nightly-ci")
@click.argument("name")
def remove_token(call: Call, name: str) -> None:
    """Revoke a token at once, in browsers too. Its runs stay."""
    call.client.remove_token(name)
    call.say({"removed": name}, f"Removed {name}.")


def _as_server(ctx: click.Context, _argument: click.Parameter, url: str) -> None:
    ctx.find_root().params["server_url"] = url


@command("trtq login https://trtq.internal", "trtq login https://trtq.internal < token.txt")
@click.argument("url", callback=_as_server, expose_value=False)
def login(call: Call) -> None:
    """Keep the server at URL and its token in your private settings, and work through it.

    The token comes from TRTQ_TOKEN, or else from standard input.
    """
    secret = os.environ.get("TRTQ_TOKEN") or (
        click.prompt("Token", hide_input=True, err=True)
        if sys.stdin.isatty()
        else sys.stdin.readline()
    )
    greeting = call.client.login(secret.strip())
    document = {"server_url": call.client.settings.server_url}
    call.say(document, f"Logged in to {greeting}. trtq logout undoes it.")


@command("trtq logout")
def logout(call: Call) -> None:
    """Forget the server and the token that `trtq login` kept. The token stays valid."""
    call.client.logout()
    call.say({"logged_out": True}, "Logged out.")
