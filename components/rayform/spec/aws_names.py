"""The forms of AWS's IDs, names and ARNs."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator

from rayform.spec import values as v

T = TypeVar("T")


def _distinct(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


def id_of(prefix: str, what: str = "") -> AfterValidator:
    name = f"the ID of {what or f'a {prefix}'}"
    return v.shaped(f"{prefix}-[0-9a-f]+", name, f"Write it like {prefix}-0a1b2c3d.")


def _iam_arn(kind: str, owner: str) -> AfterValidator:
    fix = f"Write it like arn:aws:iam::111122223333:{kind}/name."
    return v.shaped(rf"arn:aws:iam::({owner}):{kind}(/[-\w+=,.@]+)+", f"a {kind}'s ARN", fix)


OneOrMore = Annotated[v.OneOrMore[T], AfterValidator(_distinct)]
Ami = Annotated[v.Text, id_of("ami", "an AMI")]
SecurityGroup = Annotated[v.Text, id_of("sg", "a security group")]
RoleArn = Annotated[v.Text, _iam_arn("role", "[0-9]{12}")]
PolicyArn = Annotated[v.Text, _iam_arn("policy", "[0-9]{12}|aws")]
# An IAM policy cannot name a key by its alias.
KeyArn = Annotated[
    v.Text,
    v.shaped(
        "arn:aws:kms:[-a-z0-9]+:[0-9]{12}:key/[-a-z0-9]+",
        "a KMS key's ARN",
        "Write it like arn:aws:kms:us-east-1:111122223333:key/1234abcd-…, and not as an alias.",
    ),
]
Zone = Annotated[
    v.Text,
    v.shaped(
        "[a-z]+[0-9]-az[1-7]", "a zone ID", "Write it like use1-az6: zone names differ between accounts."
    ),
]
BucketName = Annotated[
    v.Text,
    v.shaped("[a-z0-9][-.a-z0-9]{1,61}[a-z0-9]", "a bucket's name", "Give the name alone, without s3://."),
]
# It goes into IAM policies and mount options, so it has no wildcard, variable, comma or space.
Folder = Annotated[
    v.Text,
    v.shaped(r"\w[-.\w=]*(/\w[-.\w=]*)*/?", "a folder of a bucket", "Write it like datasets/images."),
    AfterValidator(lambda text: text.removesuffix("/")),
]
