"""People and API keys, for admins; and one's own password."""

import asyncio
import re

from stockpost.reading.listing import read_parameters
from stockpost.reading.senders import SENDERS
from stockpost.rules.refusals import Refusal
from stockpost.rules.senders import ADMINS, EVERYONE, ROLES
from stockpost.store import people, senders
from stockpost.store.journal import Journal
from stockpost.store.link import Link
from stockpost.web.console.visits import Action, Form, Page, Shown, View, Visit, reads, redirect

_ROLES_OF_PEOPLE = [role for role in ROLES if role != "partner"]


def _people(visit: Visit, link: Link) -> Shown:
    page = visit.listed(link, SENDERS)
    found = [each for each in page.items if each["role"] != "partner"]
    sessions = people.session_counts(link, [each["name"] for each in found])
    return View("people.html", {"page": page, "people": found, "sessions": sessions, "roles": _ROLES_OF_PEOPLE})


def _keys(visit: Visit, link: Link) -> Shown:
    page = visit.listed(link, SENDERS)
    return View("keys.html", {"page": page, "has_keys": any(each["keys"] for each in page.items), "roles": ROLES})


def _workshops(form: Form) -> list[str]:
    return [code for typed in re.split("[,，]", form["workshops"]) if (code := typed.strip())]


async def _create(visit: Visit) -> Shown:
    form, actor = visit.form, visit.who.name
    hashed = await asyncio.to_thread(people.hash_password, form["password"])
    name, role, workshops = form["name"].strip(), form["role"], _workshops(form)
    await visit.write(lambda journal: people.create_person(journal, actor, name, role, workshops, hashed))
    return visit.back(done="saved")


async def _change(visit: Visit) -> Shown:
    form, actor, name = visit.form, visit.who.name, visit["name"]
    given = {"role": form["role"], "workshops": _workshops(form), "disabled": bool(form["disabled"])}
    change = read_parameters(given, senders.Change)
    hashed = await asyncio.to_thread(people.hash_password, form["password"]) if form["password"] else None

    def save(journal: Journal) -> None:
        senders.change_sender(journal, actor, name, change)
        if hashed:
            people.set_password(journal, actor, name, hashed)
        elif change.disabled:
            people.revoke_sessions(journal, actor, name)

    await visit.write(save)
    return visit.back(done="saved")


async def _sign_out(visit: Visit) -> Shown:
    await visit.write(lambda journal: people.revoke_sessions(journal, visit.who.name, visit["name"]))
    return visit.back(done="saved")


async def _create_key(visit: Visit) -> Shown:
    form, actor = visit.form, visit.who.name

    def create(journal: Journal) -> str:
        account = senders.ensure_sender(journal, actor, form["name"].strip(), form["role"], _workshops(form))
        return senders.create_key(journal, actor, account.name)[1]

    return View("secret.html", {"secret": await visit.write(create), "owner": form["name"], "back": "/keys"})


async def _revoke_key(visit: Visit) -> Shown:
    await visit.write(lambda journal: senders.revoke_keys(journal, visit.who.name, visit["id"]))
    return visit.back(done="saved")


async def _account(visit: Visit) -> Shown:
    return View("account.html")


async def _own_password(visit: Visit) -> Shown:
    """A wrong guess ends the session, so that a tablet left signed in is no way round the sign-in's throttle."""
    name, form = visit.who.name, visit.form
    if form["password"] != form["repeated"]:
        raise Refusal("invalid_request", "The two new passwords differ.")
    hashed = await asyncio.to_thread(people.hash_password, form["password"])
    stored = await visit.read(lambda link: people.password_of(link, name))
    if not await asyncio.to_thread(people.is_password, stored, form["current"]):
        await visit.write(lambda journal: people.close_session(journal, visit.cookie))
        return redirect("/sign-in?done=wrong_password")
    await visit.write(lambda journal: people.set_password(journal, name, name, hashed))
    return redirect("/sign-in?done=new_password")


ROUTES: list[Page | Action] = [
    Page("/people", ADMINS, reads(_people)),
    Action("/people/create", ADMINS, _create),
    Action("/people/change", ADMINS, _change),
    Action("/people/sign-out", ADMINS, _sign_out),
    Page("/keys", ADMINS, reads(_keys)),
    Action("/keys/create", ADMINS, _create_key),
    Action("/keys/revoke", ADMINS, _revoke_key),
    Page("/account", EVERYONE, _account),
    Action("/account/password", EVERYONE, _own_password),
]
