"""The stand-in GitHub's CI: workflow runs, their jobs as check runs, and commit statuses."""

from datetime import UTC, datetime, timedelta

from tests.support.github_site import page_of

NO_MINUTES = (
    "The job was not started because recent account payments have failed or your spending limit "
    "needs to be increased."
)
TIME_LIMIT = "The job running on runner 2 has exceeded the maximum execution time of 10 minutes."
_ACTIONS = {"slug": "github-actions"}
_START = datetime(2020, 1, 1, tzinfo=UTC)
_OF_A_CHECK_RUN = ("id", "name", "head_sha", "status", "conclusion", "output", "app", "check_suite")
_OF_A_JOB = ("id", "name", "status", "conclusion", "steps", "started_at", "completed_at")


class Ci:
    """The part of a `Repository` that is its CI."""

    may_read_checks = True  # a fine-grained token may not

    def run_ci(self, pull, log=None, *, passed=False, name="tests", seconds=95, **more):
        """A job ends on the pull request's present head, in a new run of its `workflow`."""
        sha = more.get("head_sha") or self.head_of(pull)
        job = {"id": next(self.site.ids), "name": name, "head_sha": sha, "log": log}
        job |= {"conclusion": "success" if passed else "failure", "app": _ACTIONS}
        job |= {"output": dict.fromkeys(("title", "summary", "text")), "annotations": []}
        job |= {"steps": [{"name": "Set up job"}], "started_at": _START.isoformat()}
        job |= {"completed_at": (_START + timedelta(seconds=seconds)).isoformat()} | more
        job["status"] = "completed" if job["conclusion"] else "in_progress"
        job["check_suite"] = {"id": next(self.site.ids)}
        if job["app"] == _ACTIONS:
            event = job.get("event", "pull_request")
            run = self._run(sha, job.get("workflow", name), job["conclusion"], event)
            job["check_suite"] = {"id": run["check_suite_id"]}
        self.check_runs.append(job)

    def start_ci(self, pull, name="tests"):
        self.run_ci(pull, name=name, conclusion=None)

    def time_out_ci(self, pull, log="##[error]The operation was canceled."):
        self.run_ci(pull, log, conclusion="cancelled", seconds=612, annotations=[TIME_LIMIT])

    def run_out_of_minutes(self, pull):
        self.run_ci(pull, steps=[], seconds=2, annotations=[NO_MINUTES])

    def run_no_job(self, pull, conclusion="startup_failure", workflow="tests"):
        """By default that is for a broken workflow file. With None, the run is queued."""
        self._run(self.head_of(pull), workflow, conclusion, "pull_request")

    def set_status(self, pull, context, state, description=None):
        status = {"id": next(self.site.ids), "context": context, "state": state}
        status |= {"description": description, "target_url": None, "sha": self.head_of(pull)}
        self.statuses.append(status)

    def results_of(self, sha):
        """The last word of each check, by its name."""
        results = {s["context"]: s["state"] for s in self.statuses if s["sha"] == sha}
        return results | {j["name"]: j["conclusion"] for j in self._jobs("head_sha", sha)}

    def answer_about_ci(self, words, query):
        match words:
            case ["commits", _, "check-runs"] | ["check-runs", *_] if not self.may_read_checks:
                return 403, {"message": "Resource not accessible by personal access token"}
            case ["commits", sha, "check-runs"]:  # the latest of each suite, so old ones stay
                jobs = self._jobs("head_sha", sha)
                return page_of(_shown(jobs, _OF_A_CHECK_RUN), query, "check_runs")
            case ["check-runs", id, "annotations"]:
                [job] = self._jobs("id", id)
                return page_of([{"message": each} for each in job["annotations"]], query)
            case ["commits", sha, "status"]:
                latest = {each["context"]: each for each in self.statuses if each["sha"] == sha}
                status, body, headers = page_of(list(latest.values()), query, "statuses")
                return status, body | {"state": _combined(latest.values())}, headers
            case ["actions", "runs"]:
                runs = [run for run in self.workflow_runs if run["head_sha"] == query["head_sha"]]
                return page_of(runs[::-1], query, "workflow_runs")
            case ["actions", "runs", id, "jobs"]:
                [suite] = [run["check_suite_id"] for run in self.workflow_runs if run["id"] == id]
                jobs = self._jobs("check_suite", {"id": suite})
                return page_of(_shown(jobs, _OF_A_JOB), query, "jobs")
            case ["actions", "jobs", id, "logs"]:
                for job in self._jobs("id", id):
                    if job["log"] is not None:
                        self.site.downloads[f"/logs/{id}"] = job["log"]
                        return 302, "", {"Location": f"https://storage.example/logs/{id}"}
        return None

    def _jobs(self, field, value):
        return [job for job in self.check_runs if job[field] == value]

    def _run(self, sha, workflow, conclusion, event):
        ids = {run["name"]: run["workflow_id"] for run in self.workflow_runs}
        run = {"id": next(self.site.ids), "check_suite_id": next(self.site.ids), "head_sha": sha}
        run |= {"name": workflow, "workflow_id": ids.get(workflow, len(ids) + 1), "event": event}
        run |= {"path": f".github/workflows/{workflow}.yml", "conclusion": conclusion}
        self.workflow_runs.append(run | {"status": "completed" if conclusion else "queued"})
        return run


def _shown(jobs, fields):
    return [{field: job[field] for field in fields} for job in jobs]


def _combined(statuses):
    states = {each["state"] for each in statuses}
    if states & {"error", "failure"}:
        return "failure"
    return "success" if states == {"success"} else "pending"
