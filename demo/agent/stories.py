"""Chooses a turn by the words of its prompt, and plays it. No word of a prompt is ever run."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import edits

PACE = 0 if "--quick" in sys.argv else 1.2  # seconds for each step, so that one can watch
# The task that waits for a plan's approval or for an answer.
WAITING = Path.home() / f".demo-{Path.cwd().name}"
REPORTS = Path(".shadowclone-reports")
ONLY_A_SCRIPT = "A real agent would do as you ask. The demo's has only a script."


def play(wire, prompt, briefing):
    """Play one turn, and return its last message."""
    words = prompt.rpartition("\n\nNow:\n")[2]  # after a recap
    if "You review a change" in briefing:
        return review(wire, briefing)
    if "End with a plan" in briefing:
        return plan(words)
    if "Only read" in briefing:
        return answer(wire, words)
    if words.startswith("The check `"):
        return "I am not sure how to mend that. Send me any message, and I will try again."
    if words.startswith("I approve your plan"):
        words = take_waiting() or words
    return change(wire, words)


def change(wire, words):
    has = set(re.findall(r"\w+", words.lower()))
    is_shop = Path("cart.py").exists()
    if task := take_waiting():
        return note(wire, f"{task}: {first_line(words)}")
    if edits.DISCOUNT_FAULT in read("discounts.py"):
        work(wire, [edits.DISCOUNT_FIX])
        return "A discount now stops at zero, so the test passes."
    if comments := re.findall(r"^\d+\. (.+?)(?::(\d+))?\n(.+)", words, re.MULTILINE):
        return heed(wire, comments)
    if is_shop and {"round", "rounding", "cent"} & has and work(wire, edits.ROUNDING):
        return f"{edits.ROUNDING_REPORT}\n\n{picture()}"
    if is_shop and {"discount", "fail", "break"} & has and work(wire, edits.DISCOUNTS):
        return "Added discount codes, with two tests."
    if is_shop and "dark" in has and work(wire, edits.DARK_THEME):
        return "The shop has a dark theme. A preview shows it."
    if {"count", "install", "run"} & has:
        return count_words(wire)
    if {"policy", "ask", "choose"} & has:
        return ask_first(wire, words)
    if words.rstrip().endswith("?"):
        return answer(wire, words)
    return note(wire, first_line(words))


def note(wire, line):
    """What any other task leads to: a line in the news, which the shop's page shows."""
    news = read("NEWS.md")
    work(wire, [("NEWS.md", news, f"{news}- {line}\n")])
    return f"Added a line to `NEWS.md`: {line}\n\n{ONLY_A_SCRIPT} {picture()}"


def heed(wire, comments):
    """Put each comment on a line of Python above that line, and any other in the news."""
    tracked = subprocess.getoutput("git ls-files").splitlines()
    changes = []
    for path, number, text in comments:
        lines = read(path).splitlines(keepends=True) if path in tracked else []
        line = "".join(lines[int(number or 1) - 1 :][:1])
        if path.endswith(".py") and line.strip():
            indent = line[: len(line) - len(line.lstrip())]
            changes.append((path, line, f"{indent}# From the review: {text}\n{line}"))
    if len(changes) == len(comments) and work(wire, changes):
        return f"Noted each comment beside its line.\n\n{ONLY_A_SCRIPT}"
    return note(wire, "; ".join(text for _, _, text in comments))


def count_words(wire):
    command = "wc -w README.md NEWS.md"
    if not wire.may_run(command):
        return "You denied that command, so I changed nothing."
    counted = run(wire, command).split()[-2]
    return note(wire, f"These pages have {counted} words.")


def ask_first(wire, words):
    question = "For how long should that hold?"
    options = ["14 days", "30 days", "A year"]
    if chosen := wire.ask(question, options):
        return note(wire, f"{first_line(words)}: {first_line(chosen)}")
    WAITING.write_text(first_line(words))
    return f"{question} I could make it {', '.join(options[:-1])} or a year."


def plan(words):
    is_again = words.startswith("I do not approve") and WAITING.exists()
    task = WAITING.read_text() if is_again else first_line(words)
    WAITING.write_text(task)
    wish = f"\n4. Heed what you said: {words.splitlines()[-1]}" if is_again else ""
    return (
        f"## {task}\n\n1. Read the files that this touches.\n"
        "2. Make the smallest change that does it.\n"
        f"3. Run the tests, and report what changed.{wish}\n\nNothing else will change."
    )


def answer(wire, words):
    terms = re.findall(r"[a-z]{4,}", words.lower())[:8] or ["shop"]
    found = run(wire, f"git grep -niwE '{'|'.join(terms)}' | head -8")
    if not found:
        return f"No file here has any of those words. {ONLY_A_SCRIPT}"
    return f"These lines bear on your question.\n\n```\n{found}\n```\n\n{ONLY_A_SCRIPT}"


def review(wire, briefing):
    since = re.search(r"git diff ([0-9a-f]+) HEAD", briefing)
    diff = run(wire, f"git diff -U0 {since[1] if since else 'HEAD'} HEAD")
    findings = []
    remarks = [
        ("medium", "Other code may rely on how this was before. Check what uses it."),
        ("low", "A sentence here on why it is done this way would help the next reader."),
    ]
    places = re.findall(r"^\+\+\+ b/(.+)\n@@ \S+ \+(\d+)", diff, re.MULTILINE)
    for (path, line), (severity, text) in zip(places, remarks, strict=False):
        findings.append({"path": path, "line": int(line) or 1, "severity": severity, "text": text})
    verdict = "Sound, but for the remarks below." if findings else "There is no change to review."
    return f"{verdict}\n\n```json\n{json.dumps(findings, indent=1)}\n```"


def work(wire, changes):
    """Make the edits, step by step. Returns False, with nothing done, if they are made already."""
    if any(old not in read(path) or new in read(path) for path, old, new in changes):
        return False
    steps = ["Read the code", *dict.fromkeys(f"Edit {path}" for path, _, _ in changes), "Look back"]
    for done, step in enumerate([*steps, None]):
        states = ["completed"] * done + ["in_progress"] + ["pending"] * len(steps)
        wire.show_steps([{"content": a, "status": b} for a, b in zip(steps, states, strict=False)])
        for path, old, new in changes:
            if step == f"Edit {path}":
                Path(path).write_text(read(path).replace(old, new, 1) if old else new)
        time.sleep(PACE if step else 0)
    run(wire, "git status --short")
    return True


def picture():
    REPORTS.mkdir(exist_ok=True)
    (REPORTS / "orders.png").write_bytes(edits.chart())
    return f"There is a made-up chart in `{REPORTS}/orders.png`."


def run(wire, command):
    output = subprocess.getoutput(f"exec </dev/null; {command}")
    wire.show_command(command, output)
    return output


def take_waiting():
    task = read(WAITING)
    WAITING.unlink(missing_ok=True)
    return task


def read(path):
    return Path(path).read_text() if Path(path).is_file() else ""


def first_line(words):
    return (words.strip().splitlines() or ["A message with no words"])[0][:200].rstrip(".")
