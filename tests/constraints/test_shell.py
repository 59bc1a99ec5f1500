"""These command lines are inputs to classify. Nothing here runs them."""

import pytest

from guard.constraints.shell import ShellConstraint, effects, simple_commands
from guard.constraints.text import UnreadableError

COMMANDS = ["git status", "git diff", "git log", "git commit", "ls", "cat", "grep", "wc", "echo"]


def words(text):
    return text.split()


def broken(command, **keys):
    constraint = ShellConstraint.model_validate({"commands": COMMANDS} | keys)
    return " ".join(violation.rule for violation in constraint.violations({"command": command}))


@pytest.mark.parametrize(
    "command",
    [
        *r"""
        "git" 'status'
        \ls -la; l\s
        ls;
        ls &
        ls |& wc -l
        ! grep -q a b
        (ls; ls) | wc; { ls; ls; } 2>&1; ( (ls) )
        if grep -q a b; then echo y; elif ls; then echo m; else echo n; fi
        for f in *.py; do wc -l "$f"; done
        while ls; do ls; done
        echo $HOME "${USER}" ${a:-b} ${a#*/} ${a%.py} ${a/x/y} ${#a} ${a:0:3} $? "$@" $((1 + 2))
        echo '$(touch x)' "\$(touch x)" '`touch x`' "\`touch x\`" \; \| \> '#' a#b
        echo "it's" 'say "a"' "a\"b" "" '' $'a\tb\n' 说明 "é" 5$ "$"
        grep "a$" b; grep a$ b; grep "a$\|b$" c; grep -E '^(a|b)$' d; grep \( e
        grep a$|wc; echo ==; grep a 2>/dev/null <<< a
        git diff HEAD~2..HEAD^ stash@{0} @{u}.. -- ~/a '*.py' {a,b}.txt [ab].txt {}
        git log --format="%h %s" --since=2.weeks -n5 --author=a@example.com
        ls >/dev/null 2>&1; ls >>/dev/null; ls > "/dev/null"; ls >&2; ls 2>&-; ls >&/dev/null
        echo a >/dev/stderr
        2>/dev/null ls; <notes.txt wc; git >/dev/null status; wc <~/notes.txt
        cat <(ls) <(git diff); wc < <(ls); ls > >(wc)
        echo `ls` "`git status`" $(echo "$(echo ")")")
        echo `ls``ls`
        ls # ; touch x 'a
        echo a\ b \  c
        echo a=b == c time done fi ! { } if
        """.strip().splitlines(),
        "ls &&\n  ls |\n  wc",
        "\n\nls\n\n# a \\\nls\n",
        "echo \"a\nb\" 'c\r\nd'",
        "git sta\\\ntus",
        "ls | cat | wc\nls a 2>/dev/null",
        "ls\n\\ls",
        "cat <<'END'\n$(touch x) `touch x` it's\nEND",
        'cat <<"END" | wc -l\n$(touch x)\nEND\nls',
        "cat <<\\END\n$(touch x)\nEND",
        'cat <<-END\n\t$HOME "a" it\'s \\$(touch x) $(ls)\n\tEND',
        "cat <<END\nEND",
        "cat <<'END' 2>/dev/null && ls\na\nEND",
        "cat <<'END'; ls\na\nEND",
        "git commit -m \"$(cat <<'EOF'\nFix it (really)\n\nIt's done.\nEOF\n)\"",
    ],
    ids=ascii,
)
def test_ordinary_shell_passes(command):
    assert broken(command) == ""


@pytest.mark.parametrize(
    "command",
    [
        *r"""
        git push
        git
        git -c a=b status
        "git status"
        /bin/ls
        LS
        ls |& touch x
        (touch x)
        { touch x; }
        ! touch x
        if ls; then touch x; fi
        for f in $(touch x); do ls; done
        for f in a; do touch x; done
        time touch x
        env ls
        bash -c ls
        $a
        ls$a
        l? a
        l{s,a}
        $(echo ls)
        git $a
        git status*
        a=1
        a=1; ls
        PATH+=:. ls
        ls >(touch x)
        cat <<< "$(touch x)"
        cat < a$(touch x)
        echo "`touch x`"
        echo $(echo $(touch x))
        echo "'$(touch x)'"
        ls >| x
        ls &>> x
        ls 2> x
        ls > $a
        ls > /dev/null/../x
        ls >&1x
        > x
        { ls; } > x
        ls 1<x >/dev/stdout
        cat < /dev/tcp/example.com/80
        cat < $a
        """.strip().splitlines(),
        "ls # a \\\ntouch x",
        "cat <<'END'\na\nEND\ntouch x",
        "cat <<'END' | sh\nls\nEND",
        "cat <<'END'\na\\\nEND\ntouch x",
    ],
    ids=ascii,
)
def test_unlisted_commands_and_writes_are_refused(command):
    assert broken(command) == "commands"


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("ls | cat | wc\ntouch x 2>/dev/null", id="line after three stages"),
        pytest.param("ls\n\\touch x", id="line starting with a backslash"),
        pytest.param("ls\\\nblk", id="continuation in a name"),
        pytest.param("git diff\\\ntool", id="continuation in a word"),
        pytest.param("echo a\\\n#; touch x", id="continuation before a hash"),
        pytest.param('echo "$\\\n(touch x)"', id="continuation in a substitution"),
        pytest.param("cat <<E\n`touch x`\nE", id="backticks in a heredoc"),
        pytest.param("cat <<E\n  $(touch x)\nE", id="indented substitution in a heredoc"),
        pytest.param("cat <<E\n'$(touch x)'\nE", id="quotes in a heredoc"),
        pytest.param("cat <<EF\nE\\\nF\ntouch x\nEF", id="continued delimiter"),
        pytest.param("echo $(cat <<'E'\nE)\ntouch x\nE\n)", id="delimiter with a parenthesis"),
        pytest.param("echo ${a#$(touch x)}", id="substitution in a pattern"),
        pytest.param("echo ${a:-`touch x`}", id="backticks in an expansion"),
        pytest.param("echo `echo \\`touch x\\``", id="nested backticks"),
        pytest.param("echo `ls``touch x`", id="adjacent backticks"),
        pytest.param("echo `ls` `touch x`", id="neighbouring backticks"),
        pytest.param("echo `ls #`; touch x", id="comment in backticks"),
        pytest.param("git >/dev/null push", id="argument after a redirection"),
        pytest.param("ls &>/dev/null touch x", id="a background job to sh"),
        pytest.param("ls \r#; touch x", id="carriage return before a hash"),
        pytest.param("ls \\\r\ntouch x", id="carriage return after a backslash"),
        pytest.param("echo \\ #; touch x", id="escaped space before a hash"),
        pytest.param("echo $'a\\\\'; touch x #'", id="escaped backslash in ANSI quotes"),
        pytest.param("echo $'\\''; touch x #'", id="escaped quote in ANSI quotes"),
    ],
)
def test_parser_traps_hide_nothing(command):
    assert broken(command) in ("commands", "syntax")


@pytest.mark.parametrize(
    "command",
    [
        *("", "# only", "ls 'a", 'ls "a', "ls $(ls", "ls )", "ls |", "&& ls", "ls;; ls", "ls >"),
        *("ls() { touch x; }", "function ls { ls; }", "case a in a) ls;; esac", "[[ -v a ]]"),
        *("((a))", "echo $((a))", "echo $[a]", "echo ${a:=b}", "echo ${a@P}", "echo ${!a}"),
        *("echo ${a[b]}", "echo ${a:b}", "ls {PATH}>/dev/null", "for PATH in a; do ls; done"),
        *("if ls; then ls", "cat <<E\na", "ls\r\nls", "ls\0", "a=(b)", "ls !(a)"),
        "echo " + "$(ls " * 2000 + ")" * 2000,
        "ls|" * 20_000,
        "cat " + "<<a " * 2000,
        "echo " + "a" * 200_000,
    ],
    ids=lambda command: ascii(command[:40]),
)
def test_what_cannot_be_vouched_for_is_refused(command):
    assert broken(command, commands=None) == "syntax"


FLAGS = ["--output", "-f", "-exec", "-Rq"]


@pytest.mark.parametrize(
    "arguments",
    [
        *words(r"""--output --output=x '--output' --out"put"=x \--output --outp=x --o -output --exec
        -f -nf -fvalue -n'f' -exec -exe -Rq -qR $a "$a" a$b "$@" $(ls) `ls` --out{put,a}
        {--output,a} -{a..z} --outpu? * *.py -[f] $'--output' $'\x2df' --"$a" -n"$a" ""-f
        {,}-f {a,"-f"} --outp="$a" {a,{-f,b}}"""),
        "-R a -q",
        "-- --output",
        "2>&1 --output=x",
        "--out\\\nput",
        'a"$(ls -f)"',
    ],
    ids=ascii,
)
def test_denied_flags_are_seen_in_any_spelling(arguments):
    assert broken(f"git diff {arguments}", deny_flags=FLAGS) == "deny_flags"


@pytest.mark.parametrize(
    "arguments",
    words(r"""--stat --oneline --output-indicator-new=+ --format=%f --grep=--output -n5 -e -R
    -F output
    f -- - ./*.py src/*.{js,ts} {a,b}.txt --{stat,color} ~/a "src/$a" --author="$a" <(ls) $? '*'
    HEAD@{1}..HEAD@{2} {1..3} --diff-filter=A -I/usr/fake"""),
)
def test_other_arguments_are_not_taken_for_denied_flags(arguments):
    assert broken(f"git diff {arguments}", deny_flags=FLAGS) == ""


def test_a_listed_assignment_or_test_passes():
    commands = ["CI=1 npm test", "[", "ls"]
    assert broken("[ -f a ] && [ a != b ] && CI=1 npm test", commands=commands) == ""
    assert broken("CI=2 npm test", commands=commands) == "commands"
    assert broken("[ a > b ]", commands=commands) == "commands"


def test_without_commands_any_literal_name_passes():
    assert broken("make all", commands=None) == ""
    assert broken("$a all", commands=None) == "commands"
    assert broken("a=1 make", commands=None) == "commands"
    assert broken("export a=1; make", commands=None) == "commands"
    assert broken("make", commands=[]) == "commands"


def test_a_line_that_only_redirects_runs_no_listed_command():
    assert broken("< notes.txt") == "commands"


def test_simple_commands_are_given_unquoted_at_any_depth():
    line = """'git'  sta"tus" >/dev/null && (echo "$(rm  x)" *.py)"""
    assert simple_commands(line) == ["git status", "rm x", 'echo "$(rm  x)" *.py']
    for unreadable in ("", "ls 'a", "ls\0", "ls " + "a" * 200_000):
        with pytest.raises(UnreadableError):
            simple_commands(unreadable)


def test_effects_say_what_a_pattern_must_spell_out():
    assert effects("git status 2>&1 | wc") == []
    assert [effect[:2] for effect in effects("CI=1 make; $editor a; ls >> x")] == [
        ("", ">>"),
        ("CI=1 make", "CI="),
        ("$editor a", "$editor"),
    ]
