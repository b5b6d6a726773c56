import json

import boto3
import pytest
from botocore.stub import Stubber
from click.testing import CliRunner

from rayform import checking, stackfile
from rayform.catalog.instances import Catalog, CatalogFile, shipped
from rayform.cli import main
from rayform.targets.aws import refresh
from rayform.targets.aws import target as aws
from tests.stacks import findings_of, plan_of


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
    assert finding.line == 3
    assert finding.message.startswith("stack.yaml: It is not a catalog, as it is not JSON: Expecting value")


def catalog_with(folder, price, encoding="utf-8"):
    prices = {"us-east-1": {"source": "ours", "on_demand": {"m7i.xlarge": price}}}
    text = json.dumps({"source": "ours", "types": {}, "zones": {}, "prices": prices})
    (folder / "catalog.json").write_text(text, encoding)
    return {"kind": "aws", "region": "us-east-1", "catalog": str(folder / "catalog.json")}


@pytest.mark.parametrize("price", [float("nan"), float("inf"), -1])
def test_a_price_that_would_defeat_a_budget_is_refused_by_its_key(tmp_path, price):
    (finding,) = findings_of("head: {runTasks: true}", catalog_with(tmp_path, price))
    assert "It is not a catalog: prices.us-east-1.on_demand.m7i.xlarge: " in finding.message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_catalog_as_windows_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    costs = (
        aws.cost(plan_of("head: {runTasks: true}", catalog_with(tmp_path, 9.25, each)))
        for each in (encoding, "utf-8")
    )
    assert next(costs) == next(costs)
