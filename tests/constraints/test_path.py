import os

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
        ("", ["..a", "a..", "...", "a/~b", "./~", "$id.tsx", "a%20b", "ab:c", "a\\b", "x.env"]),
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


def test_links_are_followed_unless_turned_off(tmp_path):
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
        assert broken(path, roots=str(root), resolve_symlinks=False) == ""
        assert broken(path, roots=str(root)) == rules
    # Python versions differ on how far `realpath` gets past a loop.
    assert broken("loop/../out/a", roots=str(root)) in ("roots", "syntax")


def test_a_denied_folder_is_refused_under_its_real_name(tmp_path):
    (tmp_path / "vault").mkdir()
    (tmp_path / "keys").symlink_to("vault")
    for deny in ("keys", f"{tmp_path}/keys/**"):
        assert broken("vault/a", roots=str(tmp_path), deny=deny) == "deny"
        assert broken("other/a", roots=str(tmp_path), deny=deny) == ""


def test_links_are_followed_without_roots(tmp_path, monkeypatch):
    (project := tmp_path / "build" / "project").mkdir(parents=True)
    (project / "notes").symlink_to(".env")
    (project / "latest").symlink_to("v2")
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(tmp_path))
    keys = {"roots": None, "deny": [".env", "build", "~/.ssh"]}
    assert [broken(each, **keys) for each in ("notes", "latest")] == ["deny", ""]
    assert broken(f"{tmp_path}/.ssh/id", **keys) == "deny"


def test_a_folder_that_the_gate_may_not_search_is_refused(tmp_path, monkeypatch):
    def lstat(path, real=os.lstat):
        if "/closed/" in str(path):
            raise PermissionError
        return real(path)

    (tmp_path / "closed").mkdir()
    monkeypatch.setattr(os, "lstat", lstat)
    assert broken("closed/a", roots=str(tmp_path)) == "syntax"


@pytest.mark.parametrize(
    ("root", "inside", "outside"),
    [
        (
            "/srv/shop",
            ["file:///srv/shop/a%20b", "FILE://localhost/srv/shop/a", "src\\a", "10:30.log"],
            ["D:a", "file:///srv/shop/%2e%2e/a", "file://host/srv/shop/a", "file:../a", ".. /a"],
        ),
        (
            "/srv/shop",
            ["$id.tsx", "100%/a", "a／b"],
            ["\\\\srv\\shop\\a", "$HOME/a", "%APPDATA%\\a", "．．／a", "%252e%252e/a", "s3://a/b"],
        ),
        ("file:///srv/shop", ["/srv/shop/a"], ["/srv/a", "file:///srv/shop/..?a"]),
        (
            "C:\\Shop\\",
            ["c:/shop", "C:\\SHOP\\a", "a\\b", "\\\\?\\C:\\shop\\a", "file:///C:/shop/a"],
            ["D:\\shop\\a", "C:a", "\\shop\\a", "C:\\shop2", "C:\\shop\\..\\a", "a\\.. \\..\\b"],
        ),
        (
            "\\\\?\\C:\\shop",
            ["file:///c|/shop/a", "console.log"],
            ["NUL", "a\\com1.txt", "\\\\.\\pipe\\a", "\\\\?\\Volume{1}\\shop\\a", "/shop/a"],
        ),
        (
            "\\\\nas\\team\\shop",
            ["\\\\NAS\\team\\shop\\a", "//nas/team/shop", "\\\\?\\UNC\\nas\\team\\shop", "a"],
            ["\\\\nas\\other\\..\\team\\shop\\a", "/nas/team/shop/a", "..\\a"],
        ),
        ("\\\\nas\\team", ["file://nas/team/a", "..\\a"], ["file://nas/team2/a"]),
    ],
)
def test_roots_on_any_system(root, inside, outside):
    expected = dict.fromkeys(inside, "") | dict.fromkeys(outside, "roots")
    assert {path: broken(path, roots=root, deny=[]) for path in expected} == expected


@pytest.mark.parametrize(
    ("deny", "caught", "missed"),
    [
        (".env", ["a/b/.env", "/a/.env", "C:.env", ".%65nv", ".ｅｎｖ"], ["a.env", ".env.example"]),
        (".env", ["a\\.env. .", ".env::$DATA", ".env:a", "ENV~1"], ["env", "ENVOY~1"]),
        ("config/keys", ["a/config/keys/b", "a/config./keys"], ["keys", "myconfig/keys"]),
        ("*.sqlite", ["C:\\a\\ORDERS~1.SQL"], ["a.sql", "C:\\PROGRA~1\\a.txt"]),
        ("Private Notes", ["C:\\PRIVAT~2\\a", "PRIVA~10/a", "PR3F0A~1"], ["C:\\PROGRA~1\\a"]),
        ("/etc/**", ["file:///etc/a", "file:/%65tc/a", "../../etc/a", "~/../../etc"], ["a/etc/b"]),
        ("/etc/**", ["C:\\etc\\a", "file://localhost/etc/a#b"], ["/etcetera", "~/etc"]),
        ("~/.ssh", ["~/.ssh", "~bo/.ssh/a", "/root/.ssh", "/Users/bo/.ssh/a"], ["/srv/.ssh"]),
        ("~/.ssh", ["C:\\Users\\bo\\.ssh", "$HOME/.ssh/a", "../.ssh/a"], ["/home/bo/a/.ssh"]),
        ("/home/ann/.aws", ["~/.aws/a", "~ann/.aws", ".aws/a"], ["~bo/.aws", "/home/bo/.aws"]),
        ("C:\\Data\\**", ["c:/data", "\\\\?\\C:\\Data\\a", "\\Data\\a", "C:Data"], ["D:\\Data"]),
        ("C:\\Data\\**", ["\\\\localhost\\c$\\Data\\a", "/mnt/c/Data/a"], ["C:\\Database"]),
        ("\\\\nas\\hr\\**", ["//nas/hr/a", "\\\\?\\UNC\\nas\\hr\\a"], ["\\\\nas\\it\\a"]),
        ("/a[{]b,c}/[^/]d", ["/a{b,c}/xd"], ["/ab/xd"]),
        ("file:///srv/keys", ["/srv/keys/a"], ["/srv/a"]),
    ],
)
def test_a_denied_file_is_found_under_any_name(deny, caught, missed):
    expected = dict.fromkeys(caught, "deny") | dict.fromkeys(missed, "")
    assert {path: broken(path, roots=None, deny=deny) for path in expected} == expected


def test_a_relative_deny_says_nothing_of_the_folders_above_a_root():
    assert broken("a", roots="/srv/build/app", deny="build") == ""
    assert broken("a/build/b", roots="/srv/build/app", deny="build") == "deny"


def rules(arguments):
    return [each.rule for each in PathConstraint.model_validate(POLICY).violations(arguments)]


NAMES = "new_path newPath NEW-PATH path2 source destination dst target to dir outdir cwd file"


@pytest.mark.parametrize("name", [*NAMES.split(), "paths", "filenames", "uri", "new_name"])
@pytest.mark.parametrize(
    "shape", [str, lambda p: ["a", p], lambda p: [{"path": p}], lambda p: {p: "text"}]
)
def test_every_path_like_argument_is_checked(name, shape):
    assert rules({"path": "a", name: shape("b/c")}) == []
    assert rules({"path": "a", name: shape("/etc/a")}) == ["roots"]
    assert rules({"path": "a", "options": [{name: shape("b/.env")}]}) == ["deny"]


@pytest.mark.parametrize(
    "more",
    [
        {"content": "/etc/a", "old_string": "../a", "pattern": "/api/", "note": "/etc/a"},
        {
            "source": "// a\nimport b from '../../../../b'\n",
            "file": "/* a */",
            "new_source": "a: b",
        },
        {"source": "https://example.com/a", "destination": "New York", "to": "ann@example.com"},
        {"json_path": "/a/b", "xpath": "//a", "profile": "/a", "content": {"path": "/usr/bin"}},
        {"files": {"a.txt": "/etc/a"}, "cwd": None, "dir": "", "is_dir": True},
        {"source": "word " * 30_000},
    ],
)
def test_contents_and_prose_are_no_paths(more):
    assert rules({"path": "a", **more}) == []


@pytest.mark.parametrize(
    "path", ["/etc/cron.d/a\nb", "/a b\nc", "a\n/../../../etc/a", "x://../../../a"]
)
def test_a_path_is_not_hidden_by_looking_like_something_else(path):
    assert rules({"path": "a", "destination": path}) == ["roots"]


def test_where_no_argument_names_the_file_any_may():
    assert rules({"cwd": ".", "which": "/etc/a"}) == ["roots"]
    assert rules({"source": "a", "destination": "b", "message": "/etc/a"}) == []
    assert rules({"paths": []}) == ["argument"]


@pytest.mark.parametrize("name", ["save_location", "output_to", "backup", "archive", "template"])
def test_an_evident_path_is_checked_beside_the_file(name):
    outside = ["/etc/cron.d/x", "/etc/a b", "~/a", "../../a b", "a/../../b", "C:\\a b", ["/a"]]
    for value in outside:
        assert rules({"path": "a", name: value}) == ["roots"], value
    assert rules({"path": "a", name: ".env"}) == ["deny"]
    for value in ["b/c", "secrets", "// a", "/* a */", "/help me", "~1.2", "/** a\n */\nb"]:
        assert rules({"path": "a", name: value}) == [], value


def test_the_files_in_a_patch_are_checked():
    patch = "*** Begin Patch\n*** Update File: a\n*** Move to: {}\n+/etc/a\n*** End Patch\n"
    found = [rules({"input": patch.format(each)}) for each in ("b", "../../b", ".env")]
    assert found == [[], ["roots"], ["deny"]]
