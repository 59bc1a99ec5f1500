import pytest

from guard.constraints.path import PathConstraint

POLICY = {
    "roots": ["/srv/project/", "/srv/data"],
    "deny": ["**/.env", "**/.git/**", "secrets/", "*.pem", "/srv/data/private/**"],
}


def broken(path, **keys):
    violations = PathConstraint.model_validate(POLICY | keys).violations({"path": path})
    return " ".join(violation.rule for violation in violations)


@pytest.mark.parametrize(
    ("expected", "paths"),
    [
        ("", [".", "/srv/project", "/srv/project/", "//srv/project/a", "../project/a", "../data"]),
        ("", ["..a", "a..", "...", "a/~b", "./~", "$id.tsx", "a%20b", "a:b", "a\\b", "x.env"]),
        ("", ["a.git/b", "secrets2", ".git/../a"]),
        ("roots", ["..", "/", "/srv", "a/../../b", "/srv/Project/a", "/srv/database"]),
        ("roots", ["~", "~/a", "~ann/a", " /etc/a", "C:\\a", "file:///etc/a", "\\\\host\\a"]),
        ("roots", ["..\\a", "%2e%2e/a", "..%2Fa"]),
        (
            "deny",
            [".git", ".git/", "a/.git/b/c", ".GIT/config", ".Env", ".env/", ".env ", "a\\.env"],
        ),
        ("deny", ["secrets", "/srv/project/secrets/a", "a/b.PEM", "../data/private/a"]),
        ("syntax", ["", "a\0b", "a/" * 3000]),
    ],
)
def test_paths(expected, paths):
    assert {path: broken(path) for path in paths} == dict.fromkeys(paths, expected)


def test_the_file_system_root_holds_every_path_but_a_home():
    assert broken("/etc/a", roots="/") == ""
    assert broken("~/a", roots="/") == "roots"


def test_deny_works_without_roots():
    assert broken("/opt/a", roots=None) == ""
    assert broken("./a/../secrets/b", roots=None) == "deny"


def test_a_named_argument_may_list_paths():
    constraint = PathConstraint.model_validate(POLICY | {"argument": "paths"})
    assert constraint.violations({"paths": ["a", "b"]}) == []
    assert [v.rule for v in constraint.violations({"paths": ["a", "../b"]})] == ["roots"]
    assert [v.rule for v in constraint.violations({"paths": ["a", 1]})] == ["argument"]


def test_links_are_followed_only_on_request(tmp_path):
    real, outside, root = tmp_path / "real", tmp_path / "outside", tmp_path / "root"
    real.mkdir()
    outside.mkdir()
    root.symlink_to(real)
    for name, target in {"out": outside, "env": ".env", "in": "a", "loop": "loop"}.items():
        (real / name).symlink_to(target)
    expected = {
        "new/file": "",
        "in": "",
        "out/a": "roots",
        "out/../a": "roots",
        "env": "deny",
    }
    for path, rules in expected.items():
        assert broken(path, roots=str(root)) == ""
        assert broken(path, roots=str(root), resolve_symlinks=True) == rules
    # Python versions differ on how far `realpath` gets past a loop.
    assert broken("loop/../out/a", roots=str(root), resolve_symlinks=True) in ("roots", "syntax")
