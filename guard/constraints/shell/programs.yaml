# What is known of common programs. A row's key lists the names that it covers.
#
# Options are listed with spaces between them, and `|` between the names of one option. A last `=`
# means that it needs a value, and `?` that it takes one only when attached. A wrong mark can hide
# the next word, so leave out a harmless option that you are unsure of.
#
#   runs, writes  Options that run a program, or write a file, of the caller's choice. One that loads
#                 code or such options from a file runs. A bare word is a subcommand. <command> and
#                 <file> stand for any operand.
#   wraps         Options that are followed by a command.
#   when, unless  For an option's first name, globs of the values with which it does or doesn't count.
#                 Those of `when` are in lower case, and match any. One that starts with (? is a
#                 regular expression to search for.
#   letters       Short options that take no value.
#   plain         Other harmless options. List those that start the name of one that runs or writes.
#   operands      command: they are a command. line: they are joined and given to a shell.
#                 script, shell: the first is a file of code, without which the input is run.
#                 sed, awk: the first is a script. output: they are written.
#                 variables: they are set or evaluated.
#                 queries: the input is run, unless `skip` is set and an operand follows those.
#   skip          How many operands come before those.
#   idle          Options after which no operand, and no input, is run.
#   scripts       Options whose value is a sed or awk script.
#   replaces      Options that name a placeholder. The program adds words from its input.
#   ordered       Options end at this operand, counting from 1.
#   argfiles      A word that starts with @ names a file of further options.
#   commands      Rows for subcommands. With `shared`, they take the program's options too.
#   syntax        getopt (the default): bundles and abbreviations. exact: no abbreviations.
#                 words: whole words after one dash or two. loose: any of these.
#                 tar: the first word needs no dash. test: whole words, and no attached values.
#   prefix        May stand for the dashes of any long option.

# Version control

git:
  syntax: exact
  runs: >-
    -c= --config-env= --exec-path? difftool mergetool filter-branch instaweb web--browse daemon
    send-email for-each-repo merge-index remote-ext hook credential
  writes: format-patch fast-import checkout-index merge-file mailsplit mailinfo bugreport diagnose
  unless:
    -c: >-
      color.* advice.* user.name=* user.email=* core.quote[pP]ath=* core.pager=cat core.pager=
      core.editor=true commit.gpg[sS]ign=false init.default[bB]ranch=*
  letters: pPvh
  plain: -C= --git-dir= --work-tree= --namespace= --no-pager --no-optional-locks --bare --version
  commands:
    ? diff log show whatchanged shortlog reflog range-diff rev-list diff-tree diff-index
      diff-files cherry-pick revert fast-export
    : &git-diff
      syntax: getopt
      runs: --ext-diff
      writes: --output=
      letters: "0123456789pusw"
      # These read their options in two passes, so no word is sure to be a value.
      plain: >-
        -S? -G? --oneline --stat --numstat --shortstat
        --name-only --name-status --cached --staged --all --graph --follow --patch --quiet --check
        --no-color --no-merges --reverse --exit-code --decorate --word-diff
    stash: {commands: {show list: *git-diff}, plain: -m|--message=}
    blame annotate: {syntax: getopt, writes: --output=, letters: wsel, plain: -L? --porcelain}
    format-patch: {<<: *git-diff, writes: --output= -o|--output-directory=}
    grep:
      syntax: getopt
      runs: -O|--open-files-in-pager?
      letters: nilLwvcEFPIhHoq
      plain: -e= -f= -A= -B= -C= --or --cached
    rebase: {syntax: getopt, runs: -x|--exec= -s|--strategy=, plain: -X= -S? --onto=, unless: &strategies {-s: ort recursive resolve octopus ours subtree}}
    merge: {syntax: getopt, runs: -s|--strategy=, unless: *strategies, plain: -m= -X= -S? --no-ff --squash}
    fetch fetch-pack ls-remote: &git-fetch
      syntax: getopt
      runs: --upload-pack|--exec= <command>
      when: {<command>: "ext::*"}
    pull: {<<: *git-fetch, runs: --upload-pack= -s|--strategy= <command>, unless: *strategies, plain: -X= -S?}
    push send-pack: {<<: *git-fetch, runs: --receive-pack|--exec= <command>, letters: uf}
    clone:
      <<: *git-fetch
      runs: -u|--upload-pack= -c|--config= --template= <command>
      writes: --separate-git-dir=
      letters: qn
      plain: -b|--branch= -o= --depth=
    init: {syntax: getopt, runs: --template=, writes: --separate-git-dir=}
    archive: {syntax: getopt, runs: --exec=, writes: -o|--output=}
    apply: {syntax: getopt, writes: --unsafe-paths --build-fake-ancestor=}
    read-tree: {syntax: getopt, writes: --index-output=}
    interpret-trailers: {syntax: getopt, writes: --in-place}
    bisect: {runs: run visualize|view}
    submodule: {runs: foreach, plain: --quiet}
    bundle: {writes: create}
    help: {syntax: getopt, runs: -w|--web}
    config:
      syntax: getopt
      runs: -e|--edit --rename-section <command>
      writes: -f|--file=
      idle: --get --get-all --get-regexp -l --list
      when:
        <command>: >-
          alias.* include* pager.* filter.* credential.* protocol.* hook.* *.pager *.editor *cmd
          *command *.program *.driver *.textconv *.external *.hookspath *.fsmonitor *.askpass
          *.gitproxy *.uploadpack *.receivepack *.path *.templatedir *.update *filter *hook
          rename-section edit
gh:
  syntax: exact
  runs: alias extension|extensions|ext config codespace|cs
  commands:
    repo: {commands: {clone fork: {runs: <command>, when: {<command>: "-*"}}}}
    release run: {commands: {download: {writes: -D|--dir= -O|--output=, unless: {-O: "-"}}}}

# Files and text

find gfind:
  syntax: words
  wraps: -exec -execdir -ok -okdir
  writes: -delete -fprint= -fprint0= -fprintf= -fls=
  plain: >-
    -name= -iname= -path= -ipath= -regex= -iregex= -type= -newer= -mtime= -mmin= -size= -user= -perm=
    -maxdepth= -mindepth= -printf= -o -a -or -and -not -prune -print -print0 -empty
fd fdfind: {syntax: exact, wraps: -x|--exec -X|--exec-batch, letters: HIisgFalLpu0, plain: -e= -t= -d= -E= -S= -c= -j= -o=}
rg:
  syntax: exact
  runs: --pre= --hostname-bin=
  letters: nNiSslcwxvFPUoHIuLaq
  plain: -e|--regexp= -f= -g|--glob= -t|--type= -T= -A= -B= -C= -m= -r= --hidden --files --pretty
ag ack: {runs: --pager= --ackrc= --output=}
sort gsort:
  runs: --compress-program=
  writes: -o|--output= -T|--temporary-directory=
  letters: bdfghiMnRrVcCmsuz
  plain: -k|--key= -t|--field-separator= -S=
sed gsed:
  operands: sed
  scripts: -e|--expression=
  runs: -f|--file=
  writes: -i|-I|--in-place?
  idle: -f
  letters: nErsuz
  plain: --quiet --silent --regexp-extended --null-data --separate --posix --sandbox
awk gawk mawk nawk:
  operands: awk
  ordered: 1
  scripts: -e|--source=
  runs: -f|--file= -E|--exec= -i|--include= -l|--load= -W= -D|--debug?
  writes: -o|--pretty-print? -p|--profile? -d|--dump-variables?
  idle: -f -E
  plain: -F|--field-separator= -v|--assign= --posix --csv
uniq guniq:
  operands: output
  skip: 1
  ordered: 1
  letters: cdDiuz
  plain: -f|--skip-fields= -s|--skip-chars= -w|--check-chars= --count --repeated --unique --ignore-case
xxd:
  syntax: words
  operands: output
  skip: 1
  ordered: 1
  plain: -c|-cols= -g= -l|-len= -o= -s|-seek= -n= -a -b -e -i -p -ps -r -u
tee gtee sponge: {operands: output, letters: aip, plain: --append}
tree: {syntax: exact, writes: -o -R}
shuf: {writes: -o|--output=, letters: erz, plain: -n= -i=}
iconv: {writes: -o|--output=, letters: cs, plain: -f= -t=}
base64: {writes: -o|--output=, letters: dD}
split gsplit: {runs: --filter=}
diff3: {runs: --diff-program=}
sdiff: {runs: --diff-program=, writes: -o|--output=}
install: {runs: --strip-program=, plain: --strip}
patch: {runs: -e|--ed -g|--get=, writes: -o|--output= -r|--reject-file=, plain: -p= -i= -d=}
dd: {writes: <file>, when: {<file>: "of=*"}, unless: {<file>: of=/dev/null}}
file: {writes: -C|--compile, letters: biLz, plain: --mime --mime-type --brief}
yq: {syntax: exact, writes: -i|--inplace|--in-place -s|--split-exp= --split-exp-file=, letters: rPe, plain: -o= -p=}
xmllint: {syntax: words, runs: -shell, writes: -o|-output=}
less more zless:
  runs: -k|--lesskey-file= --lesskey-src= --lesskey-content= <command>
  writes: -o|-O|--log-file=
  when: {<command>: "+*"}
  unless: {<command>: "+[FGg] +[0-9] +[0-9][0-9] +[0-9][0-9][0-9] +[0-9][0-9][0-9][0-9]"}
  letters: FNRSXinr
man: {runs: -P|--pager= -H|--html? -X|--gxditview? -C|--config-file=, unless: {-P: cat}, letters: akfw}
info: {writes: -o|--output= --dribble=, runs: --restore= --init-file=, unless: {-o: "-"}}
bat batcat: {syntax: exact, runs: --pager=, writes: --generate-config-file, letters: pnA, plain: -l= -r=}
vi vim nvim view ex:
  runs: -c --cmd -S -s -u -l -e -E <command>
  writes: -w -W -i -V --startuptime --log
  when: {<command>: "+*"}

# Archives and transfers

tar gtar bsdtar:
  syntax: tar
  runs: >-
    -I|--use-compress-program= --to-command= --checkpoint-action= --rsh-command= --rmt-command=
    -F|--info-script|--new-volume-script= -T|--files-from=
  writes: >-
    -c|--create -x|--extract|--get -r|--append -u|--update -A|--catenate|--concatenate --delete
    --remove-files -g|--listed-incremental= --index-file= --volno-file= -P|--absolute-names
  letters: tvzjJapOhk
  plain: -f|--file= -C|--directory= --list --checkpoint --exclude=
zip: {runs: -T|--test --unzip-command=, writes: -O|--output-file|--out= -m|--move --logfile-path=, letters: rqj9}
unzip: {writes: "-d= -:", letters: lqptv}
rsync:
  runs: -e|--rsh= --rsync-path= -M|--remote-option= --daemon --config=
  writes: --log-file= --write-batch= --only-write-batch= --remove-source-files --backup-dir=
  unless: {-e: ssh}
  letters: avzrlptgoDhPnucq
  plain: --exclude= --include= -f|--filter= --backup --delete --progress --dry-run
ssh: &ssh
  ordered: 2
  runs: -o= -F= -I=
  writes: -E= -S=
  when:
    -o: '*command* *provider* *xauthlocation* *include* *knownhostsfile* *controlpath* *"*'
  unless: {-o: "UserKnownHostsFile=/dev/null", -F: /dev/null none}
  letters: "46AaCfNnqTtvXx"
  plain: -i= -p= -l= -J= -L= -R= -D=
scp: {<<: *ssh, ordered: 0, runs: -o= -F= -S= -D=, writes: "", letters: "346BCpqrv", plain: -i= -P= -l= -J=}
sftp: {<<: *ssh, ordered: 0, runs: -o= -F= -S= -D= -b=, writes: "", letters: "46Cpqrv", plain: -i= -P= -l= -J=}
curl:
  prefix: --expand-
  runs: -K|--config= --engine=
  writes: >-
    -o|--output= -O|--remote-name --remote-name-all --output-dir= -D|--dump-header= -c|--cookie-jar=
    --trace= --trace-ascii= --stderr= --libcurl= --etag-save= --hsts= --alt-svc= --ssl-sessions=
    -w|--write-out=
  when: {-w: "*%output{* @*"}
  unless: {-o: "-", -D: "-", -c: "-", --trace: "-", --trace-ascii: "-", --stderr: "-"}
  letters: "sSLfiIkvGgN46"
  plain: >-
    -H|--header= -X|--request= -d|--data= --data-raw= --data-binary= --data-urlencode= --json=
    -u|--user= -A|--user-agent= -e= -b|--cookie= -F|--form= -m|--max-time= -x= -T= --url= --silent
    --fail --location --show-error --compressed --ssl
wget:
  runs: -e|--execute= --config= --use-askpass=
  writes: >-
    -O|--output-document= -o|--output-file= -a|--append-output= -P|--directory-prefix=
    --save-cookies= --warc-file= --rejected-log= --hsts-file=
  unless: {-O: "-", -o: "-"}
  letters: qvcS
  plain: -n= -T= -t= -U= --header= --spider --quiet --hsts --reject=
nc ncat netcat: {runs: -e|--exec -c|--sh-exec --lua-exec, writes: -o|--output -x|--hex-dump}
openssl: {syntax: words, shared: true, runs: -engine -provider -provider-path -config, writes: -out= -keyout= -writerand= -sess_out= -keylogfile= -msgfile=}

# Programs that run the rest of their words

env:
  <<: &wrapper {operands: command, ordered: 1}
  runs: -S|--split-string= -P= -a|--argv0=
  letters: i0v
  plain: -u|--unset= -C|--chdir= --ignore-environment
xargs gxargs:
  <<: *wrapper
  replaces: -I= -J= -i|--replace?
  runs: --process-slot-var=
  letters: 0rtpxo
  plain: -n|--max-args= -P|--max-procs= -L= -d|--delimiter= -a|--arg-file= -s= -E= --null --no-run-if-empty
nice: {<<: *wrapper, letters: "0123456789", plain: -n|--adjustment=}
timeout gtimeout: {<<: *wrapper, skip: 1, letters: v, plain: -s|--signal= -k|--kill-after= --foreground --preserve-status}
time: {<<: *wrapper, writes: -o|--output=, letters: pvaql, plain: -f|--format= --verbose}
nohup builtin busybox chronic unbuffer: *wrapper
command: {<<: *wrapper, idle: -v -V, letters: p}
exec: {<<: *wrapper, runs: -a=, letters: cl}
setsid: {<<: *wrapper, letters: cfw}
stdbuf: {<<: *wrapper, plain: -i= -o= -e=}
ionice: {<<: *wrapper, letters: t, plain: -c= -n=}
caffeinate: {<<: *wrapper, letters: dimsu, plain: -t= -w=}
taskset chrt: {<<: *wrapper, skip: 1, letters: acfr}
flock: {<<: *wrapper, skip: 1, runs: -c|--command=, letters: sxnuo, plain: -w= -E=}
sudo doas:
  <<: *wrapper
  runs: -s|--shell -i|--login -A|--askpass -R|--chroot=
  writes: -e|--edit
  letters: EHnkSb
  plain: -u|--user= -g|--group= -D|--chdir=
strace ltrace: {<<: *wrapper, runs: -o|--output= -E|--env=, letters: fcCtTr, plain: -e= -s= -p=}
eval trap: {operands: line, ordered: 1}
watch: {operands: line, ordered: 1, letters: tbegcx, plain: -n|--interval= -d?}
# These may start a shell, or take commands in more ways than are read here.
su runuser chroot nsenter unshare script parallel: {operands: shell, runs: <command> -c|--command, idle: --help --version}
poetry pipenv pdm: {syntax: exact, commands: {run: *wrapper}}
bundle: {commands: {exec: *wrapper}}
conda mamba micromamba: {commands: {run: {<<: *wrapper, plain: -n|--name= -p|--prefix=}}}
mise: {syntax: exact, runs: exec|x}
uv:
  syntax: exact
  commands:
    run:
      <<: *wrapper
      runs: -w|--with= --with-editable= --with-requirements= -p|--python= --env-file= --config-file=
      unless: &versions {-p: "3 3.[0-9] 3.[0-9][0-9]"}
      letters: qvm
      plain: --frozen --locked --no-sync --offline --all-extras --dev --no-dev --extra= --group= --package=
    tool: {runs: run}
    pip: {shared: true, runs: -p|--python=, unless: *versions, writes: -o|--output-file= -t|--target= --prefix=}
uvx: {<<: *wrapper, syntax: exact, runs: --from= -w|--with= -p|--python=, unless: *versions, letters: q}
npx bunx pnpx:
  <<: *wrapper
  syntax: loose
  runs: -c|--call= -p|--package= --script-shell= --shell= --node-options= --userconfig= --globalconfig=
  letters: yq
  plain: --yes --no-install

# Shells and interpreters

sh bash dash ash ksh zsh:
  operands: shell
  runs: -c -s -i --rcfile|--init-file=
  idle: -c --version --help
  letters: aeflnuvx
  plain: -o= --norc --noprofile --login --posix
fish: {operands: shell, runs: -c|--command -C|--init-command -i, writes: -o|--debug-output -p|--profile, idle: -c --version}
source .: {operands: script}
python pypy py:
  syntax: exact
  operands: script
  runs: -c= -i
  wraps: -m=
  idle: -c -V --version -h --help
  letters: bBdEIOPqsSuv3
  plain: -W= -X=
node nodejs tsx ts-node:
  syntax: exact
  operands: script
  runs: >-
    -e|--eval= -p|--print -r|--require= --import= --loader|--experimental-loader= -i|--interactive
    --env-file|--env-file-if-exists= --run= --inspect --inspect-brk --inspect-wait --test-reporter=
    --test-global-setup= --openssl-config= --experimental-config-file= inspect
  writes: --test-reporter-destination= --redirect-warnings= --cpu-prof --heap-prof --build-snapshot
  unless: {--test-reporter: spec tap dot junit lcov, --test-reporter-destination: stdout stderr}
  idle: -e -p -v --version -h --help --test -c --check
  plain: --watch --no-warnings --trace-warnings --enable-source-maps --experimental-vm-modules --experimental-strip-types
perl:
  operands: script
  runs: -e|-E= -M|-m? -d? -x? -F?
  writes: -i?
  when: {-F: "/* '* \"*"}
  idle: -e -v
  letters: "0123456789acnplwWtTs"
  plain: -I=
ruby: {operands: script, runs: -e= -r= -x?, writes: -i?, idle: -e -v --version, letters: acnplw, plain: -I=}
php: {operands: script, runs: -r|--run= -B|--process-begin= -R|--process-code= -E|--process-end= -d|--define= -c|--php-ini= -z= -a|--interactive -S|--server=, idle: -r -v --version -l -m -i}
lua luajit rscript osascript: {operands: script, runs: -e= -l= -i, idle: -e -v --version}
deno: {syntax: exact, runs: eval repl}
bun: {syntax: exact, shared: true, runs: -e|--eval= -p|--print= -r|--preload|--require|--import= x exec repl}

# Database clients, whose own commands reach the shell and the file system.

sqlite3:
  syntax: words
  operands: queries
  skip: 1
  runs: -cmd= -init= -A <command>
  when:
    <command>: >-
      (?m)^\.(?![./]|(?:tables|schema|fullschema|indexes|indices|databases|dump|headers?|mode|width)\b)
      (?i)\b(?:writefile|edit|load_extension)\W*?(?:\(|/\*|--)
      (?im)(?:^|[;/])[^\S\n]*+(?:attach\b|vacuum\b(?!\s*+;?\s*+\Z))
  idle: -version -help
  plain: >-
    -bail -batch -box -column -csv -header -noheader -html -json -line -list -markdown -quote
    -readonly -safe -table -tabs -separator= -nullvalue= -newline=
mysql mariadb:
  operands: queries
  runs: -e|--execute= --pager? --delimiter= --plugin-dir= --defaults-file= --defaults-extra-file=
  writes: --tee= -#|--debug?
  when:
    -e: >-
      (?i)\\[^g'"%_\\] (?i)(?:out|dump)file\b
      (?im)(?:^|[;/]|\\g)[^\S\n]*+(?:system|source|tee|pager|edit|delimiter)\b
  idle: -e -V|--version --help
  letters: ABEHNXnrstv
  plain: -D|--database= -h|--host= -P|--port= -S|--socket= -u|--user= -p|--password?
psql:
  operands: queries
  runs: -c|--command= -f|--file=
  writes: -o|--output= -L|--log-file=
  when: {-c: '*\* *program*'}
  idle: -c -f -l|--list -V|--version --help
  letters: AtqXx
  plain: -d= -h= -p= -U=

# Bash's own. A variable's name can hold a subscript, in which Bash runs substitutions.

printf: {ordered: 1, runs: -v=}
"test [": {syntax: test, runs: -v=, when: {-v: "*[[]*"}, plain: -f= -d= -e= -n= -z= -r= -s= -w= -x= -L=}
read: {operands: variables, runs: -a=, letters: rs, plain: -d= -n= -N= -p= -t= -u=}
mapfile readarray: {operands: variables, runs: -C=, letters: t, plain: -d= -n= -s= -u=}
unset: {operands: variables, letters: fv}
let: {runs: <command>}
wait: {runs: -p=}
hash: {runs: -p=}
enable: {runs: -f=}
compgen complete: {runs: -C= -F= -W= -V=}
jobs: {runs: -x}
alias: {runs: <command>, when: {<command>: "*=*"}}

# Builds, packages and tests

make gmake:
  runs: -f|--file|--makefile= -E|--eval= <command>
  writes: -t|--touch
  when: {<command>: "*=*"}
  letters: Bknqsw
  plain: -C|--directory= -j? -l? -o= -W= -I=
cmake: {syntax: exact, runs: -E -P= -C= -D=, when: {-D: "*compiler* *launcher* *include* *toolchain* *program*"}, plain: -B= -S= -G= --build=}
npm:
  syntax: loose
  shared: true
  runs: >-
    --script-shell= --shell= --node-options= --git= --editor= --browser= --viewer= --userconfig=
    --globalconfig= --init-module= -c|--call= exec|exe|x explore|explor|explo edit|edi|ed
  writes: --pack-destination= --logs-dir= --cache=
  letters: sgyDq
  plain: -w|--workspace= --silent --global --if-present
pnpm yarn:
  syntax: exact
  shared: true
  runs: --script-shell= --config.script-shell= --node-options= -c|--shell-mode --use-yarnrc= dlx node
  letters: rsw
  plain: --filter= --silent
  commands: {exec: *wrapper}
pip:
  shared: true
  runs: --python= --editor= --global-option= --install-option= --build-option=
  writes: --log|--log-file|--local-log= --report= -t|--target= --root= --prefix= --src= --cache-dir=
  unless: {--report: "-"}
  letters: qvU
  plain: -r|--requirement= -e|--editable= -c= -i= --global --local --pre --user --upgrade
pytest py.test:
  syntax: exact
  runs: -p= -c|--config-file= -o|--override-ini= --pdb --pdbcls= --trace --tx= --cov-config=
  argfiles: true
  writes: --basetemp= --junitxml|--junit-xml= --log-file= --debug --html= --report-log= --cov-report=
  when: {--cov-report: "*:*"}
  unless: {-p: "no:*", -o: "addopts= log_cli=*", --cov-report: "term*"}
  letters: qvxsl
  plain: -k= -m= -n= -r= -W= --tb= --maxfail= --deselect= --ignore= --lf --ff --co
mypy:
  runs: --config-file= --python-executable= --install-types
  writes: >-
    --junit-xml= --cache-dir= --html-report= --txt-report= --xml-report= --any-exprs-report=
    --cobertura-xml-report= --linecount-report= --linecoverage-report= --lineprecision-report=
    --xslt-html-report= --xslt-txt-report= --timing-stats= --line-checking-stats=
  argfiles: true
  plain: -p= -m= -c= --strict
ruff:
  syntax: exact
  shared: true
  writes: -o|--output-file= --cache-dir= --fix --fix-only --add-noqa
  runs: --config=
  argfiles: true
  letters: qvn
  plain: --check --diff --select= --ignore=
eslint: {syntax: exact, runs: -c|--config= --rulesdir= --plugin= --parser=, writes: --fix -o|--output-file= --cache-location=}
prettier: {syntax: exact, runs: --config= --plugin=, writes: -w|--write --cache-location=, plain: -c|--check}
jest vitest:
  syntax: exact
  runs: -c|--config= --globalSetup|--global-setup= --globalTeardown|--global-teardown= --setupFiles|--setup-files= --setupFilesAfterEnv= --runner= --testRunner= --transform=
  writes: -u|--update|--updateSnapshot|--update-snapshot --outputFile|--output-file= --coverageDirectory=
  plain: -t=
tsc: {syntax: words, writes: -outFile= -outDir= -declarationDir= -tsBuildInfoFile= -generateTrace= -init}
go:
  syntax: words
  shared: true
  runs: -exec= -toolexec= -vettool= -fixtool= -overlay= -ldflags= -gccgoflags= -compiler= run generate tool
  writes: >-
    -o= -outputdir|-test.outputdir= -coverprofile|-test.coverprofile= -cpuprofile|-test.cpuprofile=
    -memprofile|-test.memprofile= -blockprofile|-test.blockprofile= -mutexprofile|-test.mutexprofile=
    -trace|-test.trace= -test.testlogfile= -pkgdir= -debug-trace= -debug-actiongraph= -modfile=
  when: {-ldflags: "*-ext* -o* *[!a-z]-o* *-tmpdir* *@* *profile*"}
  plain: -run= -bench= -skip= -tags= -count= -timeout= -C= -v -race -short -cover
  commands: {env: {writes: -w -u}}
gofmt goimports shfmt: {syntax: words, writes: -w -cpuprofile=, plain: -l -d -s -e}
cargo:
  syntax: exact
  shared: true
  runs: --config= -Z=
  writes: --target-dir= --out-dir|--artifact-dir= --root= --fix
  letters: qvr
  plain: -p|--package= -F|--features= -j= --bin= --test= --release --workspace --all-targets --all-features
  commands:
    # After `--` come the options of the test harness or of rustc.
    test t bench: {writes: <file> --logfile=, when: {<file>: "--logfile*"}}
    rustc rustdoc clippy: {runs: <command>, when: {<command>: "*linker* *link-arg* -z* @* -o* --emit* --out-dir*"}}
gcc g++ cc c++ clang clang++:
  syntax: words
  runs: -wrapper= -fplugin= -specs= -B=
  argfiles: true

# Containers and clusters

docker podman:
  syntax: exact
  runs: --config= run exec create
  writes: cp
  letters: D
  plain: -H|--host= -c|--context= -l=
  commands:
    run create: &docker-run
      runs: --privileged --entrypoint= --cap-add= --device= --pid= --security-opt=
      writes: -v|--volume= --mount= --volumes-from= --cidfile=
      unless: {-v: "*:ro"}
      ordered: 1
      letters: dit
      plain: -e|--env= -p|--publish= -w|--workdir= -u|--user= --name= --network= --rm
    exec: {runs: --privileged, ordered: 1, letters: dit, plain: -e= -u= -w=}
    save export: &docker-save {writes: -o|--output=}
    build: &docker-build {writes: -o|--output= --iidfile= --metadata-file= --cache-to=, plain: -t|--tag= -f|--file= --build-arg=}
    buildx builder: {commands: {build b: *docker-build}}
    image: {commands: {save: *docker-save, build: *docker-build}}
    container: {runs: run exec create, writes: cp, commands: {run create: *docker-run, export: *docker-save}}
    compose:
      runs: run exec
      writes: cp
      plain: -f|--file= -p|--project-name= --profile=
      commands: {run: *docker-run, config: *docker-save}
kubectl oc:
  syntax: exact
  shared: true
  runs: --kubeconfig= exec run debug attach edit
  writes: --profile-output= --profile= --cache-dir= --log-file= --log-dir= --output-directory= cp
  letters: Aw
  plain: -n|--namespace= -o|--output= -l|--selector= -c|--container= --context=
  commands:
    config: {commands: {set-credentials: {runs: --exec-command=}}, writes: set}
    kustomize: {runs: --enable-alpha-plugins --enable-exec --enable-helm --helm-command=, writes: -o|--output=}
helm: {syntax: exact, shared: true, runs: --post-renderer= --kubeconfig= plugin, writes: --output-dir=, plain: -n= -f= --set=}
