"""Runs the steps of a GitHub Actions job as shell scripts. It reads only the YAML that configs/ci-gate.yml uses."""

import re
import subprocess
import textwrap
from dataclasses import dataclass, field


@dataclass
class Job:
    """What a job did."""

    failed_step: str | None = None
    log: str = ""
    summary: str = ""
    uploaded: list = field(default_factory=list)
    variables: dict = field(default_factory=dict)


def _read_keys(block):
    """Map the unindented keys of a block to their text."""
    keys = {}
    for key, value, nested in re.findall(
        r"^([\w-]+):[ ]*(.*)\n((?: .*\n|\n)*)", textwrap.dedent(block), re.M
    ):
        keys[key] = textwrap.dedent(nested) if value in ("", "|") else value.partition(" #")[0]
    return keys


def run_job(workflow, checkout, context, environment):
    """Run the only job in a folder that is checked out already. `context` fills in each `${{ … }}` of its `env`."""
    [text] = _read_keys(_read_keys(workflow)["jobs"]).values()
    keys, job, outcomes = _read_keys(text), Job(), {}
    for name, value in _read_keys(keys["env"]).items():
        job.variables[name] = re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], value)
    files = {
        name: checkout.parent / f"{checkout.name}-{name}" for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY")
    }
    for file in files.values():
        file.write_text("")
    for block in re.split(r"^- ", re.sub(r"^#.*\n", "", keys["steps"], flags=re.M), flags=re.M)[1:]:
        step = _read_keys("  " + block)
        conditions = {"success()": job.failed_step is None, "always()": True, "!cancelled()": True}
        conditions["steps.suite.outcome == 'success'"] = outcomes.get("suite", False)
        if not all(conditions[each] for each in step.get("if", "success()").strip("${} ").split(" && ")):
            continue
        if "run" in step:
            variables = job.variables | environment | {name: str(file) for name, file in files.items()}
            script = ["bash", "-e", "-c", step["run"]]
            ended = subprocess.run(
                script, cwd=checkout, env=variables, capture_output=True, text=True, check=False
            )
            job.log += ended.stdout + ended.stderr
            outcomes[step.get("id")] = ended.returncode == 0
            if ended.returncode and not job.failed_step:
                job.failed_step = step["name"]
            job.variables |= dict(line.split("=", 1) for line in files["GITHUB_ENV"].read_text().splitlines())
        elif step["uses"].startswith("actions/upload-artifact@"):
            job.uploaded = sorted((checkout / _read_keys(step["with"])["path"]).glob("*"))
    job.summary = files["GITHUB_STEP_SUMMARY"].read_text()
    return job
