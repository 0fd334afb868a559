"""Whatever an agent and its owner do with git, the diff, the check and a push mean one commit."""

import random
import subprocess
import tempfile

import pytest

CHECK = "test ! -e broken"
COMMIT = "git add -A && git commit -qm"
AGENTS_HABITS = (
    "echo {text} > {new}",
    f"echo {{text}} > {{new}}; {COMMIT} Work",
    "echo {text} > {new}; git add -A; git commit -q --amend -m Again",
    f"echo {{text}} > {{new}}; {COMMIT} Draft; git reset -q --soft HEAD~1",
    f"echo {{text}} > {{new}}; {COMMIT} Work; git rebase -q main || git rebase --abort",
    f"git switch -qc side-{{new}}; echo {{text}} > {{new}}; {COMMIT} Aside",
    "git mv $(git ls-files 'agent*' | head -1) {new}",
    "git checkout -q main",
    "touch broken",
    "rm -f broken",
    "git gc -q --prune=now",
)


class Story:
    """An agent, its owner and a colleague take steps at random."""

    def __init__(self, own_node, origin, seed):
        self.own_node = own_node
        self.origin = origin
        self.random = random.Random(seed)
        self.count = 0
        self.shown_trees = set()
        self.id = own_node.finish(f"run: echo first > agent0; {COMMIT} First")["id"]
        self.clone = own_node.clone(self.id)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def git(self, *arguments, **options):
        return self.own_node.git(*arguments, **options)

    def until_ended(self):
        self.own_node.wait_for_runners()
        while self.own_node.call("get", id=self.id, wait=5)["clone"]["state"] in (
            "queued",
            "working",
        ):
            pass

    # The agent

    def take_a_turn(self):
        name = self.name("agent")
        script = self.random.choice(AGENTS_HABITS).format(new=name, text=f"'text of {name}'")
        self.own_node.call("send", id=self.id, text=f"run: {script}", request_id=name)
        self.until_ended()

    # The owner

    def on_the_branch(self, *commands):
        """Run git commands there, and sometimes leave it checked out."""
        self.git("switch", "-q", self.clone["branch"])
        for command in commands:
            self.git(*command, exits=None)
        self.git("rebase", "--abort", exits=None)
        if self.random.random() < 0.5:
            self.git("switch", "-q", "main")

    def commit(self):
        self.git("switch", "-q", self.clone["branch"])
        name = self.random.choice([self.name("owner"), "broken"])
        (self.own_node.repository / name).write_text(f"text of {name}\n")
        self.on_the_branch(("add", "-A"), ("commit", "-qm", "Mine"))

    def amend(self):
        self.on_the_branch(("commit", "-q", "--amend", "--allow-empty", "-m", self.name("Words")))

    def rebase(self):
        self.on_the_branch(("rebase", "-q", "main"))

    def reset(self):
        if int(self.git("rev-list", "--count", f"main..{self.clone['branch']}")) > 1:
            self.on_the_branch(("reset", "-q", "--hard", "HEAD~1"))

    def rename(self):
        self.git("branch", "-m", self.clone["branch"], self.name("renamed"))
        self.take_a_turn()

    def pull(self):
        """Take in what a colleague has pushed to main."""
        owner = self.own_node.owner
        theirs = owner.folder / self.name("colleague")
        owner.git(owner.folder, "clone", "-q", "-b", "main", self.origin.path, theirs)
        owner.commit(theirs, {theirs.name: f"text of {theirs.name}\n"})
        owner.git(theirs, "push", "-q")
        self.git("switch", "-q", "main")
        self.git("pull", "-q", "--ff-only")

    def collect_garbage(self):
        self.git("reflog", "expire", "--expire=now", "--all")
        self.git("gc", "-q", "--prune=now")

    def move(self):
        repository = self.own_node.repository
        self.own_node.repository = repository.rename(repository.with_name(self.name("moved")))
        self.own_node.owner.set_up("repo", "add", self.own_node.repository)

    def publish(self):
        """Confirm whatever is asked. A refusal is in order, since it sends nothing."""
        result = self.own_node.attempt("publish", id=self.id)
        if token := result.get("error", {}).get("confirm"):
            self.own_node.attempt("publish", id=self.id, confirm=token)
        self.until_ended()

    # What always holds

    def look(self):
        detail = self.own_node.call("get", id=self.id, view="changes")
        self.clone = detail["clone"]
        tip = self.clone["branch"]
        self.shown_trees.add(self.git("rev-parse", f"{tip}^{{tree}}"))

        gits_own = self.git("diff", "-M", f"origin/main...{tip}")
        assert changed_lines(self.own_node.text(self.id, "diff")) == changed_lines(gits_own)
        names = self.git("diff", "-M", "--name-only", f"origin/main...{tip}").split()
        assert sorted(file["path"] for file in detail["files"]) == sorted(names)

        if self.clone["checked"]:
            assert self.clone["checked"] == self.check_afresh(tip)

        for branch in set(self.origin.branches()) - {"main"}:
            assert self.origin.git("rev-parse", f"{branch}^{{tree}}") in self.shown_trees

    def check_afresh(self, tip):
        with tempfile.TemporaryDirectory(dir=self.own_node.owner.folder) as folder:
            self.git("clone", "-q", "-b", tip, ".", folder)
            passed = subprocess.run(CHECK, shell=True, cwd=folder, check=False).returncode == 0
        return "passed" if passed else "failed"


def changed_lines(diff):
    lines = (line for line in diff.splitlines() if not line.startswith(("+++", "---")))
    return sorted(line for line in lines if line.startswith(("+", "-")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_diff_the_check_and_origin_all_mean_the_tip_of_the_branch(own_node, origin, seed):
    own_node.register(publish=True, check=CHECK)
    story = Story(own_node, origin, seed)
    steps = [story.take_a_turn] * 5 + [story.publish] * 3
    steps += [story.commit, story.amend, story.rebase, story.reset, story.rename]
    steps += [story.pull, story.collect_garbage, story.move]
    story.random.shuffle(steps)
    story.look()
    for step in steps:
        print(step.__name__)  # so that a failure shows the story
        step()
        story.look()
