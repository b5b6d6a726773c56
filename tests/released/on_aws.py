"""The release's state on the stand-in AWS, which has two halves: Pulumi's state and the account's."""

import json

from tests import released

ACCOUNT = released.HERE / "accounts/aws.json"


def _api_server(state):
    """The address and the certificate differ in each run, so they are stored as placeholders."""
    server = state["kubernetes"] or {"endpoint": "http://127.0.0.1:0", "authority": "none"}
    return {"ENDPOINT": server["endpoint"], "AUTHORITY": server["authority"]}


def save(project, account):
    state = account.read().state
    places = _api_server(state)
    released.save(project, "aws", **places)
    text = json.dumps({key: state[key] for key in ("serial", "resources", "instances")}, indent=1)
    for name, value in places.items():
        text = text.replace(value, f"@{name}@")
    ACCOUNT.parent.mkdir(exist_ok=True)
    ACCOUNT.write_text(f"{text}\n")


def restore(project, account):
    """The account gets its resources and instances back. Its Kubernetes, if it has one, stays empty."""
    places, text = _api_server(account.read().state), ACCOUNT.read_text()
    for name, value in places.items():
        text = text.replace(f"@{name}@", value)
    account.set(**json.loads(text))
    released.restore(project, "aws", **places)
