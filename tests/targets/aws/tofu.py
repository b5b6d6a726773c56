"""Replays recorded resources on the real AWS provider, the one that pulumi-aws wraps, through OpenTofu."""

import json
import os

from tests.harness import run
from tests.targets.aws.recording import snake


def _literal(value):
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value)


def _body(inputs, schema):
    """Pulumi's inputs as HCL. It fails on an input that the provider's schema does not have."""
    attributes, blocks = schema.get("attributes", {}), schema.get("block_types", {})
    for key, value in inputs.items():
        # Pulumi makes the names of lists plural.
        names = (snake(key), snake(key).removesuffix("s"))
        name = next((name for name in names if name in attributes or name in blocks), None)
        assert name, f"the provider has no {key}"
        items = value if isinstance(value, list) else [value]
        kind = attributes.get(name, {}).get("type")
        if name in blocks or (isinstance(kind, list) and isinstance(kind[1], list)):
            inner = blocks[name]["block"] if name in blocks else {"attributes": {n: {} for n in kind[1][1]}}
            for item in items:
                yield from (f"{name} {{", *_body(item, inner), "}")
        else:
            yield f"{name} = {_literal(items if isinstance(kind, list) and kind[0] != 'map' else value)}"


class Tofu:
    def __init__(self, prefix, folder, endpoint):
        self.prefix, self.folder = prefix, folder
        mirror = f'provider_installation {{\n filesystem_mirror {{\n path = "{prefix}/plugins"\n }}\n}}\n'
        (folder / "tofurc").write_text(mirror)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TF_CLI_CONFIG_FILE": str(folder / "tofurc"),
            "AWS_ENDPOINT_URL": endpoint,
            # S3 Control puts the account in front of the host's name, so moto gets that as a proxy.
            "AWS_ENDPOINT_URL_S3_CONTROL": "http://s3-control.invalid",
            "HTTP_PROXY": endpoint,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        source = next(prefix.glob("plugins/*/hashicorp/aws")).relative_to(prefix / "plugins")
        (folder / "provider.tf").write_text(
            f'terraform {{\n required_providers {{\n aws = {{ source = "{source}" }}\n }}\n}}\n'
            # moto can answer 500 when two requests are the first to one of its services.
            'provider "aws" {\n region = "us-east-1"\n s3_use_path_style = true\n max_retries = 3\n}\n'
        )
        self("init").ok()
        (provider,) = self("providers", "schema", "-json").ok().json()["provider_schemas"].values()
        self.schemas = provider["resource_schemas"]

    def __call__(self, *arguments):
        return run(
            [self.prefix / "bin/tofu", *arguments], self.folder, self.env | {"TF_CLI_ARGS": "-no-color"}
        )

    def write(self, resources, without=()):
        """Makes the AWS resources the configuration, less those of the kinds in `without`."""
        taken = {
            urn: r for urn, r in resources.items() if r.token.startswith("aws:") and r.kind not in without
        }
        lines = []
        for resource in taken.values():
            kind, name = resource.address.split(".")
            schema = self.schemas[kind]["block"]
            # Pulumi makes up a name that is required and not given.
            named = {"name": name} if schema["attributes"].get("name", {}).get("required") else {}
            needs = ", ".join(taken[urn].address for urn in sorted(resource.needs) if urn in taken)
            # The one provider here stands in for those of other regions.
            region = resources.get(resource.provider.rpartition("::")[0])
            named |= (
                {"region": region.inputs["region"]} if region and "region" in schema["attributes"] else {}
            )
            body = _body(named | resource.inputs, schema)
            lines += [f'resource "{kind}" "{name}" {{', *body, f"depends_on = [{needs}]", "}"]
        text = "\n".join(lines) + "\n"
        for resource in resources.values():
            if resource.token.startswith("aws:") and resource.kind in without:
                text = text.replace(f"${{{resource.address}.name}}", "left-out")
        (self.folder / "main.tf").write_text(text)

    def changes(self):
        """What a plan would do, by address."""
        self("plan", "-refresh=false", "-out=plan").ok()
        changes = self("show", "-json", "plan").ok().json()["resource_changes"]
        return {change["address"]: change["change"] for change in changes}
