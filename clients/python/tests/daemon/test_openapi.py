"""A new route, option or field of the API fails these, until the client has decided on it."""

import dataclasses
import inspect
import json
import re
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from support import ask

from dsec import AsyncJob, AsyncSandbox, _options, _records, _results
from dsec._errors import ErrorCode
from dsec._routes import Route
from dsec._tenants import AsyncKeys, AsyncProjects
from dsec._wire import wire_name

LEFT_TO_THE_CLI = re.compile(
    r"\w+ /(policy|nodes|overview|explanations|history|audit|join-tokens|layers/|images/{}/check)"
)


@pytest.fixture(scope="module")
def document(url):
    return json.loads(ask(url, "GET", "/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    return {
        f"{method.upper()} {re.sub('{[^}]+}', '{}', path[3:])}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/v1/") and "operationId" in operation
    }


def choices_in(document, schema):
    """Past references, lists and null."""
    if "$ref" in schema:
        return choices_in(
            document, document["components"]["schemas"][schema["$ref"].split("/")[-1]]
        )
    if "anyOf" in schema:
        return [it for choice in schema["anyOf"] for it in choices_in(document, choice)]
    if schema.get("type") == "array":
        return choices_in(document, schema["items"])
    return [] if schema.get("type") == "null" else [schema]


def body_of(document, part):
    (schema,) = choices_in(document, part["content"]["application/json"]["schema"])
    return schema


def literals_in(kind):
    if get_origin(kind) is Literal:
        return set(get_args(kind))
    return {it for part in get_args(kind) for it in literals_in(part)}


def assert_same_values(document, schema, kind):
    values = {it for choice in choices_in(document, schema) for it in choice.get("enum", [])}
    assert literals_in(kind) == values - {True}, kind


def assert_same_fields(document, schema, record):
    fields = {wire_name(it.name): it.type for it in dataclasses.fields(record)}
    # An image's EROFS layers are the operator's concern.
    assert set(fields) == set(schema["properties"]) - {"stack"}, record
    for name, kind in fields.items():
        assert_same_values(document, schema["properties"][name], kind)
        for inner in filter(dataclasses.is_dataclass, [kind, *get_args(kind)]):
            (inner_schema,) = choices_in(document, schema["properties"][name])
            assert_same_fields(document, inner_schema, inner)


def test_every_route_is_used_or_left_to_the_cli(operations):
    ours = {it.value for it in Route if it is not Route.PORT}
    assert ours == {it for it in operations if not LEFT_TO_THE_CLI.match(it)}


@pytest.mark.parametrize(
    ("route", "options", "positional"),
    [
        (Route.CREATE, _options.CreateOptions, "image count"),
        (Route.RUN, _options.StartOptions, "argv command shell"),
        (Route.CALL, _options.CallOptions, "image argv command"),
        (Route.VERIFY, _options.VerifyOptions, "workspace argv command"),
        (Route.START_ROLLOUT, _options.RolloutOptions, "image argv command"),
        (Route.SET_NETWORK, _records.NetworkRules, "key"),
        (Route.SET_TTL, AsyncSandbox.set_ttl, ""),
        (Route.SNAPSHOT, AsyncSandbox.snapshot, ""),
        (Route.TAKE_LEASE, AsyncJob.lease, "holder"),
        (Route.CREATE_KEY, AsyncKeys.create, ""),
    ],
)
def test_options_are_those_of_the_request(document, operations, route, options, positional):
    theirs = body_of(document, operations[route.value]["requestBody"])["properties"]
    ours = {wire_name(k): kind for k, kind in get_type_hints(options).items() if k != "return"}
    assert {*ours, *positional.split()} == set(theirs)
    for name, kind in ours.items():
        assert_same_values(document, theirs[name], kind)


def test_quotas_signals_and_codes_are_the_apis(document, operations):
    def request(route):
        return body_of(document, operations[route.value]["requestBody"])["properties"]

    _self, _name, *limits = inspect.signature(AsyncProjects.set).parameters
    assert set(map(wire_name, limits)) == set(request(Route.SET_PROJECT))
    assert_same_values(document, request(Route.KILL)["signal"], _options.Signal)
    codes = document["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]
    assert set(get_args(ErrorCode)) == {*codes, "unreachable"}


@pytest.mark.parametrize(
    ("route", "within", "record"),
    [
        (Route.INSPECT, None, _records.SandboxInfo),
        (Route.LIST_COMMANDS, "commands", _records.CommandSummary),
        (Route.LIST_ENTRIES, "entries", _records.FileEntry),
        (Route.VERIFY, "dropped", _results.Dropped),
        (Route.INSPECT_IMAGE, None, _records.ImageInfo),
        (Route.PAUSE_JOB, None, _records.JobChange),
        (Route.LIST_ROLLOUTS, "rollouts", _records.RolloutSummary),
        (Route.CREATE_KEY, None, _records.NewKey),
        (Route.SET_PROJECT, None, _records.ProjectInfo),
    ],
)
def test_records_have_the_fields_of_the_answer(document, operations, route, within, record):
    responses = operations[route.value]["responses"]
    schema = body_of(document, responses.get("200") or responses["201"])
    if within is not None:
        (schema,) = choices_in(document, schema["properties"][within])
    assert_same_fields(document, schema, record)
