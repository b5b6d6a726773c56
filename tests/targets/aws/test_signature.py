"""The runner signs its one call to EKS as AWS's SDK would."""

import calendar
import time

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from rayform.runner.eks import signed


def test_the_signature_is_botocores():
    url, body = "https://eks.eu-west-1.amazonaws.com/clusters/c/node-groups/g_1/update-config", b'{"a": 1}'
    request = AWSRequest("POST", url, {"content-type": "application/json"}, body)
    SigV4Auth(Credentials("key", "secret", "token"), "eks", "eu-west-1").add_auth(request)
    now = calendar.timegm(time.strptime(request.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ"))

    ours = signed(
        url, body, "eu-west-1", {"AccessKeyId": "key", "SecretAccessKey": "secret", "Token": "token"}, now
    )

    assert ours["authorization"] == request.headers["Authorization"]
