"""EC2's query protocol, read and written by botocore's model of the API."""

import itertools
from functools import cache
from xml.sax.saxutils import escape

import botocore.session


@cache
def _operation(name):
    return _model().operation_model(name)


@cache
def _model():
    return botocore.session.get_session().get_service_model("ec2")


def _read(shape, fields, key):
    if key and not any(field == key or field.startswith(f"{key}.") for field in fields):
        return None
    if shape.type_name == "list":
        items = (_read(shape.member, fields, f"{key}.{number}") for number in itertools.count(1))
        return list(itertools.takewhile(lambda item: item is not None, items))
    if shape.type_name != "structure":
        convert = {"integer": int, "long": int, "boolean": "true".__eq__}.get(shape.type_name, str)
        return convert(fields[key])
    found = {}
    for name, member in shape.members.items():
        own = member.serialization.get("queryName") or member.serialization.get("name", name)
        found[name] = _read(member, fields, f"{key}.{own[0].upper()}{own[1:]}".lstrip("."))
    return {name: value for name, value in found.items() if value is not None}


def request(fields):
    """The arguments of a call, as boto3 would take them."""
    return _read(_operation(fields["Action"]).input_shape, fields, "")


def _write(shape, value):
    if shape.type_name == "structure":
        known = ((name, member) for name, member in shape.members.items() if value.get(name) is not None)
        parts = [(member.serialization.get("name", name), member, value[name]) for name, member in known]
    elif shape.type_name == "list":
        parts = [(shape.member.serialization.get("name", "item"), shape.member, item) for item in value]
    else:
        return str(value).lower() if isinstance(value, bool) else escape(str(value))
    return "".join(f"<{tag}>{_write(member, item)}</{tag}>" for tag, member, item in parts)


def response(action, result):
    shape = _operation(action).output_shape
    return f"<{action}Response>{_write(shape, result) if shape else ''}</{action}Response>"


def error(code, message):
    body = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    return f"<Response><Errors>{body}</Errors></Response>"
