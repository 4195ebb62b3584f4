"""Reads /metrics as Prometheus does."""

from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.sockets import ask, request


class Scraped:
    """The samples of one scrape."""

    def __init__(self, body):
        self.body = body
        self.samples = [
            each for family in text_string_to_metric_families(body.decode()) for each in family.samples
        ]

    def matching(self, name, **labels):
        found = [each for each in self.samples if each.name == f"turntap_{name}"]
        return [each for each in found if labels.items() <= each.labels.items()]

    def total(self, name, **labels):
        return sum(each.value for each in self.matching(name, **labels))

    def by(self, name, *labels):
        """The totals that are above zero, by the values of these labels."""
        totals = {}
        for each in self.matching(name):
            key = tuple(each.labels[label] for label in labels)
            totals[key] = totals.get(key, 0) + each.value
        return {key if len(labels) > 1 else key[0]: total for key, total in totals.items() if total}


def metrics_url(process):
    """The URL that a `turntap serve` printed."""
    return process.wait_for_output(r"scrape (http\S+)")[1]


def scrape(url, headers=()):
    reply = ask(urlsplit(url).port, request(None, "/metrics", method="GET", headers=headers))
    assert reply.status == 200, reply.body
    return Scraped(reply.body)
