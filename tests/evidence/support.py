from tests.providers.servers import PATIENCE, verified
from worldstate_providers import Literal, Query, StaticProvider


def policy(entry, **keys):
    """A policy that allows the tool `act` under the conditions in `entry`."""
    return {"agents": [{"id": "*", "tools": [{"name": "act", "action": "allow", **entry}]}], **keys}


def route(server, **keys):
    url = getattr(server, "url", server)
    return {"type": "http", "endpoint": url, "timeout_seconds": PATIENCE, **keys}


def routes(server, *predicates, **keys):
    return {"evidence_routes": {predicate: route(server, **keys) for predicate in predicates}}


def knowing(*claims):
    """A service that answers with those of `claims` that it is asked about."""
    provider = StaticProvider({"claims": claims}, predicates=[])

    def respond(exchange):
        query = Query(tuple(Literal(**literal) for literal in exchange.body["literals"]))
        return {"claims": [claim.model_dump() for claim in provider.fetch(query).claims]}

    return respond


def confirming(exchange):
    """A service that verifies whatever it is asked."""
    literals = exchange.body["literals"]
    return {"claims": [verified(each["predicate"], *each["arguments"]) for each in literals]}


def asked(server):
    """Each request's literals, as sorted tuples."""
    return [
        sorted((each["predicate"], *each["arguments"]) for each in body["literals"])
        for body in server.bodies
    ]


def all_asked(server):
    return sorted(literal for request in asked(server) for literal in request)
