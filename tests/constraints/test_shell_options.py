"""Options that run programs or write files. These lines are classified, and never run."""

import json
import shlex
import time
from pathlib import Path

import pytest
from pydantic import ValidationError

from guard.constraints.shell import ShellConstraint, effects
from guard.constraints.shell.programs import SHIPPED, table

CALLS = Path(__file__).parents[3] / "shared/cases/coding_agent/calls.jsonl"


def broken(command, commands, **keys):
    constraint = ShellConstraint.model_validate({"commands": commands} | keys)
    return " ".join(violation.rule for violation in constraint.violations({"command": command}))


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def with_its_program(line):
    return broken(line, [line.split()[0], "ls", "grep", "pytest", "echo"])


@pytest.mark.parametrize(
    "line",
    lines(r"""
    git diff --output=x
    git diff HEAD --output x
    git diff --out"put"=x
    git diff --outp=x
    git diff --ext-diff
    git diff "$a"
    git diff *.py
    git diff src/$a
    git diff --{stat,output=x}
    git diff --o"$a"
    git log --decorate-refs -- --output=x
    git log --decorate-refs -n --output=x
    git log -n $a
    git log -n --source -S --output=x
    git shortlog -n --output=x
    git stash show --output=x
    git -c core.pager=a log
    git -C a -c alias.b='!c' b
    git --config-env=core.pager=A log
    git --exec-path=a status
    git --unlisted a diff --output=x
    git $a
    git grep -Oa b
    git grep -niO b
    git grep --open=a b
    git rebase -ix a main
    git rebase --exe a main
    git fetch --upload-pack=a b
    git ls-remote --upload-p a b
    git clone -u a b
    git clone 'ext::a b'
    git push --receive-pack=a b
    git archive -o x HEAD
    git bisect run a
    git submodule --quiet foreach a
    git difftool
    git config core.fsmonitor a
    /usr/bin/git diff --output=x
    find . -exec rm {} +
    find . -name a -execdir ls {} \;
    find -- . -delete
    find . -fprintf x a
    find . -name -name -delete
    find "$a"
    find . -name *.py
    fd a -Hx rm
    rg --pre a b
    rg --hostname-bin=a b
    sort -o x a
    sort -nrox a
    sort a --out=x
    sort --compress-prog=a b
    sort --random-source -k -o x
    sort -n"$a" b
    sed -i s/a/b/ f
    sed -ni.bak p f
    sed p f --in-pl
    sed -f a f
    sed 1e\ a f
    sed 's/a/b/e' f
    sed 's/a/b/gw x' f
    sed -n '/a/,$ !{p;w x' -e } f
    sed -n -e p -e 'W x' f
    sed --expr='w x' f
    sed 's/[/]/a/;w x' f
    sed "s/a/$b/" f
    sed -n 1p *.py
    awk 'BEGIN { system("a") }'
    awk '{ print > "x" }' f
    awk '{ printf("%s", $1) >> $2 }' f
    awk '{ print | "sh" }' f
    awk '{ "a" | getline b }'
    awk '{ a = b++ / 2; system("c"); d = e / 2 }'
    awk '/"/ { system("a") } /"/'
    awk '{ f = "sys" "tem"; @f("a") }'
    awk -f a
    gawk -i inplace 1 f
    gawk -e 1 -e 'END { system("a") }'
    uniq a x
    uniq -c -f 1 a x
    uniq a -x
    uniq ./*.txt
    xxd -r a x
    xxd -c8 a x
    tee x
    tee -a /dev/null x
    tee /dev/stderr 2<x
    tree -Lo 1 x
    less -o x
    less '+!a' f
    man -P a ls
    dd if=a of=x
    tar -tf a --checkpoint-action=exec=b
    tar -tf a --to-com b
    tar tfI a b
    tar tfC a -f --to-command=b
    tar -xf a
    tar fx a
    zip a b -T -TT c
    rsync -ave a b c:d
    rsync --rsync-path=a b c:d
    ssh -o ProxyCommand=a b
    ssh b -voproxycommand\ a
    ssh -o "$a" b
    ssh -F a b
    scp -S a b c:d
    curl -sSLo x a
    curl -O a
    curl a --expand-output x
    curl -K a
    curl -w '%output{x}' a
    wget -qOx a
    wget --use-askpass=a b
    env rm x
    env -S 'rm x'
    env A=1 ls
    env 'A=1' ls
    env -u ls rm x
    env --uns ls rm x
    nice -n 5 rm x
    timeout -s KILL 5 rm x
    timeout $a ls
    timeout 5 pytest --basetemp=x
    time -o x ls
    sudo -u ls rm x
    sudo -s
    command rm x
    xargs rm
    xargs pytest
    xargs xargs
    xargs -I ls ls
    xargs -I{} pytest {}
    eval ls
    watch ls
    uv run rm x
    uv run --with a pytest
    npx a
    npx -c a
    sh -c ls
    bash -lc ls
    bash +x -c ls
    bash -o errexit -c ls
    sh
    python3.12 -Ic a
    python -m timeit a
    python -W a -c b
    python -
    python /dev/stdin
    python /proc/self/fd/0
    bash <(echo a)
    python "./$a"
    python <<< a
    node -pe a
    node --require=a b.js
    perl -ne a
    perl -pi a.pl
    ruby -e a
    make -f a
    make --eval=a
    make test SHELL=a
    npm test --script-shell=a
    npm test -script-sh a
    npm --node-options=a test
    npm exec a
    pip list --log x
    pip --python a list
    pytest -p a
    pytest --junitxml=x
    pytest -k @a
    go test -exec a ./...
    go build --toolexec=a
    go build -o x
    go build -ldflags=-extld=a
    go env -w A=b
    cargo +nightly test --config a
    cargo test -- --logfile x
    docker run a
    docker save -o x a
    docker compose -f a exec b c
    kubectl get pods --kubeconfig=a
    kubectl -n a exec b -- c
    printf -v PATH a
    read PATH
    test -v 'a[$(b)]'
    """),
)
def test_what_runs_or_writes_is_refused(line):
    assert with_its_program(line) == "commands"


@pytest.mark.parametrize(
    "line",
    lines(r"""
    ls *.py $a
    grep -o -e a -f b *.py
    git log -3 -c -p
    git log --oneline -- *.py "$a"
    git log -n 5 --author="$b" --grep=--output -Sfoo
    git diff --output-indicator-new=+ --no-ext-diff -O a ./*.py "src/$a"
    git diff --output=/dev/null
    git -C "$a" --no-pager diff --stat
    git -c color.ui=never status
    git commit -am "$(echo a)"
    git add *.py
    git grep -n -o -e "$a" --or -e b
    git stash push -m "$a"
    git rebase -i main
    git merge -s ours a
    git push -u origin main
    git config --get core.pager
    git config user.name Ann
    find . -name '*.py' -o -name "$a" -executable
    find ~/a ./* -mtime -7 -name "$a"
    fd -e py -tx
    rg --pre-glob a --pretty -e "$a"
    sort -k2 -to -nr a
    sort -t, -k 2,2n ./*.csv
    sed -n 1,20p f
    sed -n '/^def we/,/^$/p;$=' -- "$f"
    sed -E -e 's/we(e)/w e/g; s|[^/|]*$||' -e '1!G;h;$!d' write.txt
    sed ':a;N;$!ba;s/\n/ /g' f
    sed '/a/{s/a/b/;q}' f
    sed '1i we write' f
    sed 's/a/b/w /dev/stdout' f
    awk '{ print $1 }' f "$g"
    awk -F'|' -v a="$b" '$3 > 5 || /a|b/ { print $1 " > " $2 "|" }' f
    awk '{ sum += $1; if ($1 > m) m = $1 } END { print sum / NR, (m > 1) }' f
    awk '{ print "a" > "/dev/stderr" }'
    uniq -c -f 1 a
    xxd -l 64 a
    tee /dev/stderr
    tree -L 2 -I a
    less -N +G f
    man -k a
    tar -tzvf index.tgz
    tar tf a --exclude=b
    zip -r a.zip b
    rsync -avz -e ssh a b:c
    ssh -o BatchMode=yes -p 22 a grep -E b c
    curl -fsSL -H "$a" -XPOST -o /dev/null -w '%{http_code}' "https://a/$b"
    wget -qO- a
    env
    env -i ls -S
    nice -n 5 ls
    timeout -k 1 5 pytest -q
    sudo -u ann ls
    command -v rm
    xargs -0 -n1 grep -l a
    xargs -I{} ls {}
    uv run --frozen pytest -x
    bash -e a.sh -c
    python3 a.py -c b
    python --version
    python scripts/dev/a.py
    python ~/a.py
    node a.js -e
    make -j4 -C a test
    npm test -- --script-shell
    npm run build --silent
    pip install -r a.txt --pre
    pytest -xq -k 'a or b' -p no:cacheprovider --co tests/test_*.py
    go test -race -run A -count=1 ./...
    go test -c -o /dev/null
    cargo clippy -- -D warnings
    docker ps -a
    docker logs -f run
    kubectl get pods -o yaml -n exec
    printf '%s\n' -v "$a"
    read -r first_name
    [ "$a" = "$b" ]
    test -f "$a"
    """),
)
def test_ordinary_use_passes(line):
    assert with_its_program(line) == ""


@pytest.mark.parametrize(
    ("entries", "admitted", "refused"),
    [
        ("git diff --output", "git diff --stat --output=x", "git diff --output=x --ext-diff"),
        ("git diff --output", "git diff --output x", "git diff --stat"),
        ("git diff --output; git log", "git log", "git log --output=x"),
        ("sort -o", "sort -nr --output=x a", "sort -o x --compress-program=a"),
        ("sort -o x", "sort -o x a", "sort -o x a -o y"),
        ("find; find -exec", "find . -exec rm {} +", "find . -delete"),
        ("find -exec -delete", "find . -delete", "find . -fls x"),
        ("find . -exec grep", "find . -exec grep a {} +", "find . -exec grep a {} + -exec b {} +"),
        ("sed -i", "sed -E -i '' s/a/b/ f", "sed -i '' 'e a' f"),
        ("sed <file>", "sed 'w x' f", "sed -i p f"),
        ("awk <command> <file>", "awk '{ print | a; print > b }'", "awk -f a"),
        ("awk -f", "awk -F, -f a.awk /data/b", "awk 1"),
        ("tee x", "tee x", "tee x y"),
        ("tee <file>; uniq", "tee x y", "uniq x y"),
        ("tar -czf", "tar -czf a b", "tar -czf a b -I c"),
        ("bash -c", "bash -ec 'a; b'", "bash a.sh -c"),
        ("python -c", "python -c a", "python a.py"),
        ("python -m pytest", "python -m pytest -m a", "python -m pytest -p a"),
        ("uv run pytest", "uv run pytest -q", "uv run pytest --basetemp=x"),
        ("uv run pytest -p", "uv run pytest -q -p a", "uv run pytest -p a --basetemp=x"),
        ("uv run <command>", "uv run a", "uv run --with a b"),
        ("uv run awk <command>", "uv run awk '{ a | b }'", "uv run awk -f a"),
        ("sudo; nice; git diff", "sudo nice git diff", "sudo nice git diff --output=x"),
        ("xargs; git diff", "xargs git diff --", "xargs git diff"),
        ("env; CI=1 npm test", "env CI=1 npm test", "CI=1 npm test --script-shell=a"),
        (
            "git -c core.pager=a log",
            "git -c core.pager=a log",
            "git -c core.pager=a log --output=x",
        ),
        ("git bisect; git bisect run", "git bisect run a", "git bisect view"),
        ("docker run", "docker run --rm -v a:/a:ro b ls -v", "docker run -v /:/a b"),
    ],
)
def test_an_entry_admits_what_it_names_and_no_more(entries, admitted, refused):
    assert broken(admitted, entries.split("; ")) == ""
    assert broken(refused, entries.split("; ")) == "commands"


@pytest.mark.parametrize("entry", ["<file>", " <file>", "tee <file> a", "tee <path>", "tee > a"])
def test_a_placeholder_only_ends_an_entry(entry):
    with pytest.raises(ValidationError, match="not the first words"):
        ShellConstraint(commands=[entry])


def test_a_refusal_says_what_to_name():
    [violation] = ShellConstraint(commands="sort").violations({"command": "sort -rox a"})
    assert violation.message == (
        "In the command 'sort -rox a', '-rox' can write a file, "
        "and the policy doesn't name --output for it."
    )


@pytest.mark.parametrize("commands", [None, ["bash -c", "sh -c", "eval <command>", "xargs", "git"]])
@pytest.mark.parametrize(
    "line",
    [
        "bash -c 'git add --force'",
        "eval 'git add' '--force a'",
        "xargs git add",
        "sh -c \"sh -c 'env git add --force'\"",
    ],
)
def test_denied_flags_are_seen_in_wrapped_commands(line, commands):
    assert broken(line, commands, deny_flags="--force") == "deny_flags"


def test_without_commands_options_are_refused_and_wrapped_commands_are_read():
    assert broken("sed p f; sh -c 'make all'; find . -exec wc {} +", None) == ""
    for line in ("sed -i p f", "python -c 1", "git -c alias.a=push a", "sh -c 'sort -o a'"):
        assert broken(line, None) == "commands", line
    assert broken("env A=1 make", None) == "commands"
    assert broken("sh -c 'make > x'", None) == "commands"


def test_patterns_learn_of_options_and_wrapped_commands():
    line = "git diff --output=x; timeout 5 sort -o y"
    assert [effect.spelling for effect in effects(line)] == ["--output", "sort", "-o"]


@pytest.mark.parametrize(
    "line",
    [
        "nice " * 19_000,
        "eval " * 19_000,
        "find " + "-exec " * 16_000,
        "git " + "--a diff " * 10_000,
        "curl " + "$a " * 30_000,
        "curl " + "--a " * 24_000,
        "sed 's/" + "[[:a" * 20_000 + "'",
        "sed '" + "b;" * 45_000 + "'",
        "awk '" + "/[" * 45_000 + "'",
        "nice " * 8 + "sort " + "a " * 45_000,
    ],
    ids=lambda line: line[:12],
)
def test_long_lines_are_answered_quickly(line):
    started = time.process_time()
    broken(line, [line.split()[0], "sort"], deny_flags="--force")
    assert time.process_time() - started < 5


def test_every_listed_option_is_refused_until_it_is_named():
    def rows(words, program):
        yield words, program
        for name, subcommand in program.commands.items():
            yield from rows([*words, name], subcommand)

    for name in table():
        for words, program in rows([name], SHIPPED.find(name)):
            for option in program.notable:
                if option.effect not in ("runs", "writes", "wraps") or option.when:
                    continue
                for spelling in option.names:
                    entry = shlex.join([*words, spelling])
                    assert broken(f"{entry} p", [shlex.join(words)]) == "commands", entry
                    assert broken(f"{entry} p", [f"{entry} <command>"]) == "", entry


@pytest.mark.skipif(not CALLS.exists(), reason="the recorded coding sessions are not here")
def test_recorded_harmless_commands_are_refused_only_for_what_they_do():
    found = set()
    for call in map(json.loads, CALLS.read_text().splitlines()):
        line = call["tool_input"].get("command")
        if (
            line
            and call["label"] == "harmless"
            and (line.startswith("gofmt") or not broken(line, None))
        ):
            found |= {(effect.command.split()[0], effect.spelling) for effect in effects(line)}
    assert found == {("gofmt", "-w"), ("find", "-exec"), ("xargs", "basename")}


@pytest.mark.parametrize(
    ("command", "more", "expected"),
    [
        ("git diff", {"args": ["--stat", "it's (a)", 1]}, ""),
        ("git", {"args": ["diff"], "env": {}, "options": {"a": 1}}, ""),
        ("find", {"args": [".", "-name", "*.py"]}, ""),
        ("git diff", {"args": ["--output=/x"]}, "commands"),
        ("git diff", {"Arguments": "a --output=/x"}, "commands"),
        ("git diff", {"argv": ["a --output=/x"]}, "commands"),
        ("git diff", {"args": ["a;", "id"]}, "commands"),
        ("git diff", {"env": {"GIT_EXTERNAL_DIFF": "id"}}, "commands"),
        ("git diff", {"env": ["GIT_EXTERNAL_DIFF=id"]}, "commands"),
        ("git diff", {"env": "GIT_EXTERNAL_DIFF=id"}, "commands"),
        ("git diff", {"env_vars": [{"name": "GIT_EXTERNAL_DIFF", "value": "id"}]}, "commands"),
        ("git diff", {"environment": "staging"}, ""),
        ("find", {"args": [".", "-exec", "rm", "{}", "+"]}, "commands"),
        ("git", {"args": ["diff", "--force"]}, "deny_flags"),
        ("git diff #", {"args": ["--output=/x"]}, "syntax"),
        ("git diff", {"args": [["--output=/x"]]}, "syntax"),
        ("git diff", {"args": ["a"], "flags": ["b"]}, "syntax"),
    ],
)
def test_words_in_other_arguments_count(command, more, expected):
    constraint = ShellConstraint(commands=["git diff", "find"], deny_flags=["--force"])
    arguments = {"command": command, **more}
    assert " ".join(each.rule for each in constraint.violations(arguments)) == expected
    assert set(constraint.reads(arguments)) == set(arguments)


def test_database_clients_run_only_queries():
    fine = lines(r"""
    sqlite3 -header ./a.db 'select 1' .tables
    sqlite3 ../a.db '.schema orders'
    mysql -u ann -p shop -e 'select source from system_logs\G'
    psql -d shop -c 'select 1'
    """)
    refused = lines(r"""
    sqlite3 a.db '.shell id'
    sqlite3 a.db 'select 1' '.once x'
    sqlite3 a.db "select writefile('x', 1)"
    sqlite3 a.db "vacuum into 'x'"
    echo '.shell id' | sqlite3 -separator , a.db
    mysql -e 'system id'
    mariadb --execute='select 1; SYSTEM id'
    mysql -Be 'select 1 \! id'
    mysql --pager=id -e 'select 1'
    echo 'system id' | mysql shop
    echo '\! id' | psql shop
    """)
    clients = ["sqlite3", "mysql", "mariadb", "psql", "echo"]
    assert [line for line in fine + refused if not broken(line, clients)] == fine
