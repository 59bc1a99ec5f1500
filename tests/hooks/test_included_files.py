"""The shipped policy protects the files that it includes, wherever they lie."""

from tests.includes.support import write


def test_an_agent_can_touch_no_file_of_the_policy(guard, claude, project):
    assert guard("hook", "install", "claude").exit_code == 0
    claude.policy = project / ".sealguard/policy.yaml"
    include = "include: [../rules/*.yaml, ../extra.yaml]\n"
    claude.policy.write_text(claude.policy.read_text() + include)
    write(project, {"rules/a.yaml": "version: a", "extra.yaml": "version: b"})
    (project / "link").symlink_to("rules")

    def verdict(tool, **arguments):
        return claude.before({**claude.call(tool, **arguments), "cwd": str(project)})

    for name in ("extra.yaml", "rules/a.yaml", "rules/New.YAML", "link/new.yaml"):
        assert verdict("Write", file_path=f"{project}/{name}", content="") == "deny"
        assert verdict("Bash", command=f"rm {name}") == "deny"
    for name in ("other.yaml", "rules/notes.md"):
        assert verdict("Write", file_path=f"{project}/{name}", content="") == "silent"
