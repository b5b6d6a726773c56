"""Gives a node group's machines back. The cluster's image need not have AWS's SDK."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path


def _credentials() -> dict[str, str]:
    """They come from the variables, or else from the agent of EKS Pod Identity, as in AWS's SDKs."""
    env = os.environ
    if key := env.get("AWS_ACCESS_KEY_ID"):
        secret, token = env["AWS_SECRET_ACCESS_KEY"], env.get("AWS_SESSION_TOKEN", "")
        return {"AccessKeyId": key, "SecretAccessKey": secret, "Token": token}
    headers = {"Authorization": Path(env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]).read_text().strip()}
    request = urllib.request.Request(env["AWS_CONTAINER_CREDENTIALS_FULL_URI"], headers=headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as answer:
        return dict(json.load(answer))


def signed(url: str, body: bytes, region: str, credentials: dict[str, str], now: float) -> dict[str, str]:
    """The headers of a POST to EKS, with AWS's Signature Version 4."""
    parts, stamp = urllib.parse.urlsplit(url), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    headers = {"content-type": "application/json", "host": parts.netloc, "x-amz-date": stamp}
    headers.update({"x-amz-security-token": credentials["Token"]} if credentials["Token"] else {})
    names, scope = ";".join(headers), f"{stamp[:8]}/{region}/eks/aws4_request"
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    request = "\n".join(("POST", parts.path, "", lines, names, hashlib.sha256(body).hexdigest()))
    text = "\n".join(("AWS4-HMAC-SHA256", stamp, scope, hashlib.sha256(request.encode()).hexdigest()))
    key = f"AWS4{credentials['SecretAccessKey']}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    proof = f"Credential={credentials['AccessKeyId']}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 {proof}"}


def empty(cluster: str, node_group: str) -> None:
    region = os.environ["AWS_REGION"]
    service = os.environ.get("AWS_ENDPOINT_URL_EKS") or f"https://eks.{region}.amazonaws.com"
    url = f"{service}/clusters/{cluster}/node-groups/{node_group}/update-config"
    body = json.dumps({"scalingConfig": {"minSize": 0, "desiredSize": 0}}).encode()
    request = urllib.request.Request(url, body, signed(url, body, region, _credentials(), time.time()))
    try:
        urllib.request.urlopen(request, timeout=30).close()
    except urllib.error.HTTPError as error:
        if "No changes needed" not in (said := error.read().decode(errors="replace")):
            raise SystemExit(f"EKS does not empty node group {node_group}: {error.code} {said}") from None
