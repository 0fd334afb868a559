"""What the branch lacks is named, and what tools made is not."""


def lacks_of(clone):
    return [lack.phrase for lack in clone.ws.ledger.lacks]


def test_only_source_files_that_the_agent_wrote_count_as_hidden(project):
    ignored = "lib/\nbuild/\nnode_modules/\nenv/\n*.log\n*.local.py\n"
    project.commit({".gitignore": ignored, "web/package.json": "{}", "src/index.ts": ""})
    clone = project.start(setup="mkdir lib; touch lib/of_the_setup.py")
    clone.turn(
        "mkdir -p web/lib web/build build src/build node_modules/a env\n"
        "touch web/build/a.js build/a.py node_modules/a/a.js env/pyvenv.cfg env/a.py lib/index.js\n"
        "touch a.log web/lib/util.sh src/build/plan.py a.local.py"
    )
    [lack] = clone.ws.ledger.lacks
    assert lack.paths == ("a.local.py", "src/build/plan.py", "web/lib/util.sh")
    clone.turn("rm a.local.py; git add -f web/lib src/build")
    assert lacks_of(clone) == []


def test_hidden_data_files_count_unless_a_tool_made_or_copied_them(project):
    project.commit({".gitignore": "lib/\ncoverage.*\npackage-lock.json\n", "src/en.json": "{}"})
    clone = project.finish(
        "mkdir lib; cp src/en.json lib\n"
        "touch lib/routes.yaml lib/de.json coverage.json package-lock.json"
    )
    assert [lack.paths for lack in clone.ws.ledger.lacks] == [("lib/de.json", "lib/routes.yaml")]


def test_an_edit_to_an_included_file_counts_until_it_is_taken_back(project):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "A=1\n"})
    clone = project.start()
    project.write({".env": "A=2\n"})
    clone.save()
    assert lacks_of(clone) == []
    clone.turn("echo A=3 > .env")
    assert lacks_of(clone) == ["edits to files from .worktreeinclude (.env)"]
    clone.turn("echo A=2 > .env")
    assert lacks_of(clone) == []


def test_it_outlasts_the_workspace_until_the_branch_has_the_files(project):
    project.commit({".gitignore": "lib/\n"})
    clone = project.finish("mkdir lib; touch a lib/util.sh")
    clone.remove()
    clone.make()
    clone.turn("touch b")
    assert "lib/util.sh" in lacks_of(clone)[0]
    clone.turn("mkdir lib; touch lib/util.sh; git add -f lib")
    assert lacks_of(clone) == []
