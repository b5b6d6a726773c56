"""A release's state on the stand-in AWS, which has two halves: Pulumi's state and the account's."""

import json

from tests import released


def _account_file(release):
    return released.HERE / release / "accounts/aws.json"


def _api_server(state):
    """The address and the certificate differ in each run, so they are stored as placeholders."""
    server = state["kubernetes"] or {"endpoint": "http://127.0.0.1:0", "authority": "none"}
    return {"ENDPOINT": server["endpoint"], "AUTHORITY": server["authority"]}


def save(project, account, release):
    state = account.read().state
    places = _api_server(state)
    released.save(project, "aws", release, **places)
    text = json.dumps({key: state[key] for key in ("serial", "resources", "instances")}, indent=1)
    for name, value in places.items():
        text = text.replace(value, f"@{name}@")
    _account_file(release).parent.mkdir(exist_ok=True)
    _account_file(release).write_text(f"{text}\n")


def restore(project, account, release=released.LATEST):
    """The account gets its resources and instances back. Its Kubernetes, if it has one, stays empty."""
    places, text = _api_server(account.read().state), _account_file(release).read_text()
    for name, value in places.items():
        text = text.replace(f"@{name}@", value)
    account.set(**json.loads(text))
    released.restore(project, "aws", release, **places)
