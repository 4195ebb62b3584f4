"""configs/alerts.yml and configs/prometheus.yml, with a real Prometheus."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import pytest

from scripts.monitoring import prometheus
from tests.support.replies import TAGGED_CALL, answering, asking, chunk, encoded, sse, user
from tests.support.scraping import metrics_url, scrape
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import ask, free_port, request, response, wait_for

pytestmark = pytest.mark.monitoring

CONFIGS = Path(__file__).parents[2] / "configs"
RULES = (CONFIGS / "alerts.yml").read_text()
NEVER, EACH_MINUTE, ONCE = "0+0x30", "0+1x30", "0+0x24 1+0x5"  # a counter's values, one a minute
LONG_AGO = "7+0x30"


class Case(NamedTuple):
    """Series on which an alert must be firing after 30 minutes, and look-alikes on which no alert may."""

    firing: dict
    healthy: list


def labelled(name, label, **values):
    return {f'turntap_{name}{{{label}="{key}"}}': series for key, series in values.items()}


def indexer(backlog, caught_up):
    return {"turntap_backlog_exchanges": backlog, "turntap_indexer_caught_up_timestamp_seconds": caught_up}


def attempts(**values):
    return labelled("attempts_total", "result", **values)


def waiting(in_flight, answered):
    return {"turntap_in_flight_exchanges": in_flight} | attempts(**{"2xx": answered, "5xx": NEVER})


def blamed(**values):
    return labelled("blamed_turns_total", "blame", **values)


def findings(**values):
    return labelled("findings_total", "finding", **values)


def first_tokens(within_30_of_100):
    counts = {"30.0": f"0+{within_30_of_100}x30", "60.0": "0+100x30", "+Inf": "0+100x30"}
    return labelled("first_token_seconds_bucket", "le", **counts)


def counter_case(series):
    return Case({series: ONCE}, [{series: NEVER}, {series: LONG_AGO}, {series: "7+0x24 0+0x5"}])  # a restart


CASES = {
    "TurntapDown": Case(
        {'up{job="turntap"}': "1+0x24 0+0x5"}, [{'up{job="turntap"}': "1+0x29 0"}, {'up{job="other"}': NEVER}]
    ),
    "TurntapLosingExchanges": counter_case("turntap_lost_exchanges_total"),
    "TurntapIndexerStuck": Case(
        indexer(EACH_MINUTE, LONG_AGO), [indexer("50+0x30", "0+60x30"), indexer(NEVER, LONG_AGO)]
    ),
    "TurntapCannotClassify": counter_case("turntap_unclassified_exchanges_total"),
    "TurntapServerFailing": Case(
        attempts(unreachable="0+3x30", **{"2xx": "0+7x30"}),
        [
            attempts(**{"5xx": "0+3x30", "2xx": "0+70x30"}),
            attempts(**{"5xx": "0+0x26 1+0x3", "2xx": NEVER}),
            attempts(client_left="0+30x30", **{"4xx": "0+30x30", "5xx": NEVER}),
        ],
    ),
    "TurntapClientsGivingUp": Case(
        attempts(client_left=EACH_MINUTE, **{"2xx": LONG_AGO}),
        [
            attempts(client_left=EACH_MINUTE, **{"2xx": "0+2x30"}),
            attempts(client_left=ONCE, **{"2xx": NEVER}),
        ],
    ),
    "TurntapNothingEnds": Case(
        waiting("2+0x30", LONG_AGO),
        [waiting("2+0x30", EACH_MINUTE), waiting(NEVER, LONG_AGO), waiting("0+0x19 1+0x10", LONG_AGO)],
    ),
    "TurntapStackAtFault": Case(
        blamed(stack="0+2x30", none="0+8x30"),
        [
            blamed(stack="0+2x30", none="0+80x30"),
            blamed(stack="0+0x19 1+0x10", none=NEVER),
            blamed(stack=NEVER, model="0+9x30"),
        ],
    ),
    "TurntapRequestNotSeenWhole": Case(
        findings(prompt_truncated=ONCE), [findings(prompt_truncated=LONG_AGO, loop=EACH_MINUTE)]
    ),
    "TurntapSlowFirstToken": Case(first_tokens(90), [first_tokens(96)]),
    "TurntapRepairing": counter_case('turntap_repairs_total{repair="call_from_text"}'),
}


def promtool(*arguments, stdin=b""):
    done = subprocess.run([prometheus() / "promtool", *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def rule_test(series, alert):
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": expected}],
    }


def test_the_examples_are_valid_and_every_rule_has_a_case():
    promtool("check", "config", CONFIGS / "prometheus.yml")
    promtool("check", "rules", CONFIGS / "alerts.yml")
    assert re.findall(r"- alert: (\w+)", RULES) == list(CASES)


@pytest.mark.parametrize("alert", CASES)
def test_a_rule_fires_and_leaves_its_look_alikes_alone(alert):
    tests = [rule_test(CASES[alert].firing, alert), *(rule_test(each, None) for each in CASES[alert].healthy)]
    Path("test.json").write_text(json.dumps({"rule_files": [str(CONFIGS / "alerts.yml")], "tests": tests}))
    promtool("test", "rules", "test.json")


@contextmanager
def real_prometheus(target_port, token):
    """Prometheus on the example config, but quicker. Gives a function that returns the result of a query."""
    config = (
        (CONFIGS / "prometheus.yml").read_text().replace("15s", "250ms").replace("9464", str(target_port))
    )
    Path("prometheus.yml").write_text(config.replace("# authorization", "authorization"))
    Path("turntap-token.txt").write_text(token)
    shutil.copy(CONFIGS / "alerts.yml", ".")
    port = free_port()

    def query(expression):
        with suppress(ConnectionError):
            reply = ask(port, request(None, f"/api/v1/query?query={quote(expression)}", method="GET"))
            return json.loads(reply.body)["data"]["result"] if reply.status == 200 else []
        return []

    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen([prometheus() / "prometheus", *flags]) as process:
        try:
            yield query
        finally:
            process.kill()


def test_prometheus_scrapes_a_real_proxy_and_fires_an_alert(db):
    stream = response(sse(chunk(content="Hi"), chunk("stop")), headers=["Content-Type: text/event-stream"])
    odd_model, key = 'odd "name"\\\n模型', ["Authorization: Bearer sesame"]
    with (
        ScriptedUpstream(lambda _, peer: peer.send(stream)) as upstream,
        serving(upstream.url, db, "--repair", "--metrics-port", 0, "--token", "sesame") as proxy,
        real_prometheus(urlsplit(url := metrics_url(proxy)).port, "sesame") as query,
    ):
        ask(proxy.port, request(encoded(asking(user("Hello"), model=odd_model, stream=True)), headers=key))
        [healthy] = wait_for(lambda: query("turntap_turns_total"))
        assert (healthy["metric"]["model"], healthy["value"][1]) == (odd_model, "1")
        assert query('ALERTS{alertstate="firing"}') == []
        for series in set(re.findall(r"turntap_\w+", RULES)):
            assert query(series), f"A rule reads {series}, which is not served."
        for name, label, values in re.findall(r'(turntap_\w+)\{(\w+)=~?"(.*?)"', RULES):
            assert {each["metric"][label] for each in query(name)} >= set(values.split("|"))

        upstream.handler = lambda _, peer: peer.send(response(encoded(answering(TAGGED_CALL))))
        ask(proxy.port, request(encoded(asking(user("Weather?"))), headers=key))
        [alert] = wait_for(lambda: query('ALERTS{alertstate="firing"}'))
        assert [alert["metric"][label] for label in ("alertname", "repair")] == [
            "TurntapRepairing",
            "call_from_text",
        ]
        promtool("check", "metrics", stdin=scrape(url, key).body)
