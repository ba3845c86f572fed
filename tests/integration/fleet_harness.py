"""Reads what a job leaves for a cluster's monitoring, with that monitoring's own parsers."""

import json
import re
import subprocess

from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from prometheus_client.parser import text_string_to_metric_families

from harness import ROOT, optional_environment, wait_for


def promtool(*arguments, **options):
    program = optional_environment("promtool", needs="apt-get") / "usr/bin/promtool"
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, timeout=60, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Metrics:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def by(self, label, name):
        own = [sample for sample in self.samples if sample.name == f"ranktrace_{name}"]
        return {sample.labels[label]: sample.value for sample in own}

    def value(self, name):
        return next(iter(self.by("attempt", name).values()), None)

    @property
    def kind(self):
        (kind,) = self.by("kind", "verdict")
        return kind

    def assert_alerts(self, folder, *names, among=".*"):
        """The file is well formed, and sets off just these of the manual's alerts."""
        promtool("check", "metrics", input=self.text)
        manual = (ROOT / "docs/reference/monitoring.md").read_text()
        (folder / "rules.yml").write_text(re.search(r"(?s)```yaml\n(groups:.*?)```", manual)[1])
        lines = [line.rsplit(" ", 1) for line in self.text.splitlines() if line[0] != "#"]
        firing = {
            "expr": f'group by (alertname) (ALERTS{{alertstate="firing",alertname=~"{among}"}})',
            "eval_time": "12m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
        }
        series = [{"series": name, "values": f"{float(value):f}+0x15"} for name, value in lines]
        test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
        (folder / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
        promtool("test", "rules", folder / "test.yml")


def plain(value):
    field = value.WhichOneof("value")
    if field == "array_value":
        return [plain(each) for each in value.array_value.values]
    return getattr(value, field)


class Outputs:
    def __init__(self, folder):
        self.metrics_folder = folder / "metrics"
        self.metrics_folder.mkdir()
        self.otlp_file = folder / "events.jsonl"
        self.termination_log = folder / "termination-log"
        self.env = {
            "RANKTRACE_METRICS_DIR": self.metrics_folder,
            "RANKTRACE_OTLP_FILE": self.otlp_file,
            "RANKTRACE_TERMINATION_LOG": self.termination_log,
        }

    def metrics(self):
        return [Metrics(path.read_text()) for path in self.metrics_folder.glob("*.prom")]

    def wait_for_kind(self, kind):
        return wait_for(lambda: [each for each in self.metrics() if each.kind == kind], kind)[0]

    def events(self):
        """Each record's attributes, with those of its resource."""
        events = []
        for line in self.otlp_file.read_text().splitlines(keepends=True):
            assert line.endswith("\n")
            (logs,) = json_format.Parse(line, LogsData()).resource_logs
            (record,) = logs.scope_logs[0].log_records
            pairs = [*logs.resource.attributes, *record.attributes]
            own = {"body": plain(record.body), "severity": record.severity_text}
            events.append(own | {pair.key: plain(pair.value) for pair in pairs})
        return events

    def blamed(self):
        return [(each["ranktrace.kind"], each["ranktrace.culprit_ranks"]) for each in self.events()]

    def message(self):
        path = self.termination_log
        return path.read_bytes().decode() if path.exists() else ""
