import json

import boto3
from botocore.stub import Stubber
from click.testing import CliRunner

from rayform import checking, stackfile
from rayform.catalog.instances import Catalog, CatalogFile, shipped
from rayform.cli import main
from rayform.targets.aws import refresh
from rayform.targets.aws import target as aws
from tests.stacks import plan_of


def test_a_refreshed_catalog_matches_the_api_and_prices_a_stack(moto, monkeypatch, tmp_path):
    for name, value in {
        "AWS_ENDPOINT_URL": moto,
        "AWS_ACCESS_KEY_ID": "x",
        "AWS_SECRET_ACCESS_KEY": "x",
    }.items():
        monkeypatch.setenv(name, value)
    # moto has no Price List, so its answer is given here, and checked against the API's own model.
    price_list, real_client = boto3.client("pricing", "us-east-1"), boto3.client
    term = {"priceDimensions": {"d": {"pricePerUnit": {"USD": "0.25"}}}}
    product = {"product": {"attributes": {"instanceType": "m7i.large"}}, "terms": {"OnDemand": {"t": term}}}
    stub = Stubber(price_list)
    stub.add_response("get_products", {"PriceList": [json.dumps(product)]})
    monkeypatch.setattr(
        boto3, "client", lambda name, **o: price_list if name == "pricing" else real_client(name, **o)
    )
    output = tmp_path / "catalog.json"

    with stub:
        result = CliRunner().invoke(main, ["catalog", "refresh", "--region=eu-west-1", f"--output={output}"])

    assert result.exit_code == 0, result.output
    fresh = CatalogFile.model_validate_json(output.read_text())
    assert refresh.as_text(fresh) == output.read_text()
    assert fresh.types["p5.48xlarge"] == shipped().types["p5.48xlarge"]
    offering = [Catalog((file,)).zones_offering("p4d.24xlarge", "eu-west-1") for file in (fresh, shipped())]
    assert offering[0] == offering[1] != []
    cost = aws.cost(
        plan_of("head: {runTasks: true}", {"kind": "aws", "region": "eu-west-1", "catalog": str(output)})
    )
    assert cost.lines[0].ceiling == 0.25
    assert not [note for note in cost.notes if "estimate" in note]


def test_a_catalog_that_is_not_one_is_reported_at_its_line(tmp_path):
    file = tmp_path / "stack.yaml"
    file.write_text(
        "config:\n  clusters: {main: {}}\n  target: {kind: aws, region: us-east-1, catalog: stack.yaml}\n"
    )
    (finding,) = checking.review(stackfile.load(str(file)))[1]
    assert (finding.line, finding.message) == (3, "stack.yaml: It is not a catalog.")
