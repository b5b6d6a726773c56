"""Keeps one comment on a pull request up to date."""

import os

import requests

from rayform.findings import RayformError
from rayform.pull_request.comment import MARK, NO_STACK


def post(text: str, number: int) -> None:
    try:
        token, repository = os.environ["GITHUB_TOKEN"], os.environ["GITHUB_REPOSITORY"]
    except KeyError as error:
        raise RayformError(f"To post the comment, set {error.args[0]}.") from None
    issues = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}/issues"

    def call(method: str, url: str, body: dict[str, str] | None = None) -> requests.Response:
        try:
            response = requests.request(
                method, url, json=body, headers={"Authorization": f"Bearer {token}"}, timeout=30
            )
        except requests.RequestException as error:
            raise RayformError(f"GitHub does not answer ({type(error).__name__}).") from None
        if not response.ok:
            raise RayformError(
                f"GitHub answered {response.status_code}. The token needs `pull-requests: write`."
            )
        return response

    page: str | None = f"{issues}/{number}/comments?per_page=100"
    while page:
        listing = call("GET", page)
        # Anyone can write the mark, so only a bot's comment is overwritten.
        for found in (each for each in listing.json() if each["user"]["type"] == "Bot"):
            if found["body"].startswith(MARK):
                call("PATCH", f"{issues}/comments/{found['id']}", {"body": text})
                return
        page = listing.links.get("next", {}).get("url")
    if text != NO_STACK:
        call("POST", f"{issues}/{number}/comments", {"body": text})
