# What is known of common programs. A row's key lists the names that it covers. Where several
# rows cover one name, their lists add up.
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
#   skip          How many operands come before those, or else before the subcommand.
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
#
# The rest are for `commands()` in conditions. docs/shell.md lists the effects.
#
#   does          The effect of the program by itself. Without one, it is unknown.
#   effects       By effect, what has it. A bare word is a subcommand, or a glob of them, and its
#                 effect takes the place of `does`. That of an option, of `--`, of any <operand> or of
#                 a <second> one is added. A subcommand that isn't listed is unknown.
#   instead       By effect, options with which it takes the place of `does`.
#   ordinary      Like `when`: the values with which one of `runs` only points the program at files to
#                 work with, such as its settings. Those count as run, and it has no effect of its own.
#   paths         What the operands are. read (the default), list, write: such paths. none: no paths.
#                 copy: the last is written. pattern: the first is no path. tasks: all are subcommands.
#                 folder: where to go. variables: assignments.
#                 With this key, a word that is no subcommand is an operand.
#   text          Options whose value is no path. Any other value is taken to be read.
#   pairs         Options that are followed by two words, of which neither is a path.
#   patterns      Options that take the place of the pattern.
#   folder        Options that change the working folder.
#   in_place      Those of `writes` with which the operands are written.
#   tools         The only programs that it is known to run. They may stand as its subcommand.
#   recursive     Options with which it opens all the files in a folder. With `searches`, it always
#                 does, but for hidden ones unless given an option of `hidden`.
#   only, ignore  Options whose value is a glob of the files to search, or to leave out.
#   prune         Options whose value is a glob of the folders to leave out.
#   types         Options whose value is one of ripgrep's types of file.
#   follows       The only options with which it follows the links that it finds.
#   finds         It prints the names of the files in its operands.
#   revisions     An operand may be REVISION:PATH.

# Version control

git:
  does: read
  revisions: true
  folder: -C=
  effects:
    read: >-
      status diff log show whatchanged shortlog reflog range-diff rev-list rev-parse diff-tree
      diff-index diff-files blame annotate grep ls-files ls-tree cat-file describe merge-base name-rev
      show-ref show-branch for-each-ref check-ignore check-attr count-objects cherry fsck version
      verify-commit verify-tag remote worktree submodule config symbolic-ref
    record: add commit branch tag stash switch reset
    switch: checkout
    move: mv
    fetch: fetch ls-remote
    publish: push send-pack send-email
    rewrite: merge rebase pull cherry-pick revert am filter-branch update-ref replace
    discard: restore clean gc prune
    delete: rm
    install: clone
    unknown: --git-dir= --work-tree= --namespace= --bare
  text: -c=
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
    diff log show shortlog: {text: "-S? -G? --grep= --author= --format? --pretty? --since= --until="}
    diff: {recursive: --no-index}
    reflog: {paths: read, effects: {discard: expire delete drop}}
    status check-ignore check-attr ls-tree: {paths: list}
    ls-files: {paths: list, finds: true, letters: zcmo, plain: --exclude-standard --cached --others --modified}
    rev-parse merge-base describe show-ref for-each-ref: {paths: none, text: --format=}
    symbolic-ref: {syntax: getopt, effects: {rewrite: <second> -d|--delete}}
    cat-file: {syntax: getopt, effects: {unknown: --batch --batch-command}}
    merge notes: {text: -m|--message=}
    fsck: {syntax: getopt, effects: {unknown: --lost-found}}
    add: {syntax: getopt, effects: {run: -e|--edit, unknown: --pathspec-from-file=}}
    commit:
      syntax: getopt
      effects: {rewrite: --amend, bypass: -n|--no-verify, unknown: --pathspec-from-file=}
      text: -m|--message= --author= --date= --trailer=
      letters: aqsv
      plain: -F|--file= -t|--template= --all --quiet --signoff --allow-empty --no-edit --no-gpg-sign
    branch:
      syntax: getopt
      paths: none
      effects: {discard: -d|--delete -D -M -C -f|--force, run: --edit-description}
      text: --format= --sort=
    tag: {syntax: getopt, paths: none, effects: {discard: -d|--delete -f|--force}, letters: als, text: -m|--message= --format= --sort=, plain: -F|--file=}
    switch: {syntax: getopt, paths: none, effects: {discard: -f|--force --discard-changes -C|--force-create= -m|--merge --orphan=}, text: -c|--create=}
    checkout:
      syntax: getopt
      paths: write
      effects:
        discard: >-
          <operand> <second> -- -f|--force -B= -p|--patch -m|--merge --ours --theirs --conflict=
          --orphan= --pathspec-from-file=
      # What looks like a file's name, and not a branch's.
      when: {<operand>: '(?i)\.[a-z]\w*$|^[.:/]|/$|[*?\[]|^(src|lib|app|tests?|docs|readme|license|\w+file)$'}
      text: -b=
      letters: qt
    restore: {syntax: getopt, paths: write, instead: {record: -S|--staged}, effects: {discard: -W|--worktree}, text: -s|--source=}
    reset:
      syntax: getopt
      paths: list
      effects: {discard: --hard --merge --keep, rewrite: --soft <operand>}
      when: {<operand>: '(?s)\A(?!(HEAD|\.|[\w./-]*(/|\.[A-Za-z]+))\Z)'}
    rm: {syntax: getopt, paths: write, instead: {record: --cached}, letters: rfq}
    mv: {syntax: getopt, paths: copy, effects: {discard: -f|--force}}
    remote: {effects: {read: get-url show}, letters: v, plain: --verbose}
    worktree: {effects: {read: list}}
    stash:
      effects: {read: list show, record: push save, discard: pop apply drop clear -a|--all}
      letters: ukq
      text: -m|--message=
      plain: --include-untracked --keep-index
      commands:
        show list: *git-diff
        push save: {syntax: getopt, effects: {discard: -a|--all}, letters: ukq, text: -m|--message=}
        save: {paths: none}
    blame annotate: {syntax: getopt, writes: --output=, letters: wsel, plain: "-L? --porcelain"}
    format-patch: {<<: *git-diff, writes: --output= -o|--output-directory=}
    grep:
      paths: pattern
      patterns: -e= -f=
      text: -e= -A= -B= -C=
      recursive: --no-index --untracked
      syntax: getopt
      runs: -O|--open-files-in-pager?
      letters: nilLwvcEFPIhHoq
      plain: -e= -f= -A= -B= -C= --or --cached
    rebase: {syntax: getopt, runs: -x|--exec= -s|--strategy=, plain: "-X= -S? --onto=", unless: &strategies {-s: ort recursive resolve octopus ours subtree}}
    merge: {syntax: getopt, runs: -s|--strategy=, unless: *strategies, plain: "-m= -X= -S? --no-ff --squash"}
    fetch fetch-pack ls-remote: &git-fetch
      syntax: getopt
      runs: --upload-pack|--exec= <command>
      when: {<command>: "ext::*", <operand>: "*:* +* /* .* ~*"}
      paths: none
      effects: {rewrite: <operand> -f|--force -P|--prune-tags --refmap= --stdin}
      plain: --prune
    pull: {<<: *git-fetch, runs: --upload-pack= -s|--strategy= <command>, unless: *strategies, plain: "-X= -S?"}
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
    submodule: {effects: {read: status summary}, runs: foreach, plain: --quiet}
    bundle: {writes: create}
    help: {syntax: getopt, runs: -w|--web}
    config:
      syntax: getopt
      runs: -e|--edit --rename-section <command>
      writes: -f|--file=
      paths: none
      effects: {unknown: <second> <operand> --unset --unset-all --remove-section}
      idle: --get --get-all --get-regexp -l --list
      when:
        <operand>: '(?s)\A(?!list\Z)[^.]*\Z'
        <command>: >-
          alias.* include* pager.* filter.* credential.* protocol.* hook.* *.pager *.editor *cmd
          *command *.program *.driver *.textconv *.external *.hookspath *.fsmonitor *.askpass
          *.gitproxy *.uploadpack *.receivepack *.path *.templatedir *.update *filter *hook
          rename-section edit
gh:
  syntax: exact
  shared: true
  runs: alias extension|extensions|ext config codespace|cs
  effects: {fetch: status, run: -w|--web, environment: -q|--jq=}
  when: {-q: '(?<![\w.])(env|ENV)\b'}
  text: -R|--repo= -q|--jq= -t|--template= --json= -S|--search= -b|--body= --title= --notes=
  commands:
    pr issue repo run release workflow label gist cache ruleset:
      effects:
        fetch: view list ls status diff checks watch
        publish: >-
          create edit comment review ready merge close reopen delete lock unlock transfer upload run
          rerun cancel enable disable archive rename sync
    repo: {commands: {clone fork: {runs: <command>, when: {<command>: "-*"}}}}
    release run: {commands: {download: {writes: -D|--dir= -O|--output=, unless: {-O: "-"}}}}
    search: {does: fetch, paths: none}
    auth: {commands: {status: {does: fetch, effects: {unknown: -t|--show-token}}}}
    api:
      does: fetch
      paths: none
      effects:
        publish: -X|--method= -f|--raw-field= -F|--field= --input= -H|--header=
        network: <operand> --hostname=
      when: {<operand>: "*://*", -H: "*method*"}
      unless: {-X: GET get}
      text: -H|--header= -f|--raw-field=
      letters: i
      plain: --paginate --slurp

# Files and text

cat tac nl rev comm cmp paste join column fold fmt expand od hexdump strings zcat: {does: read}
md5 md5sum shasum sha1sum sha256sum sha512sum cksum: {does: read, effects: {unknown: -c|--check}}
head tail: {does: read, letters: "0123456789fFqvz", text: -n|--lines= -c|--bytes=}
cut: {does: read, letters: snz, text: -d|--delimiter= -f|--fields= -c= -b= --output-delimiter=}
wc: {does: read, effects: {unknown: --files0-from=}}
diff: {does: read, searches: true, letters: ruqNwbBiys, text: -U= -I= -L|--label= -x|--exclude=}
ls realpath readlink: {does: read, paths: list}
stat: {does: read, paths: list, text: -c|--format= --printf=}
du df: {does: read, paths: list, effects: {unknown: --files0-from=}, plain: -X|--exclude-from=}
? echo true false pwd basename dirname seq tr sleep which type whoami id uname nproc expr exit
  break continue
: {does: read, paths: none}
date: {does: read, paths: none, effects: {unknown: -s|--set= <operand>}, unless: {<operand>: "+*"}, text: -d|--date=, plain: -f|--file= -r|--reference=}
ps: {does: read, paths: none, effects: {environment: <operand> -E}, when: {<operand>: "*e*"}, text: -o= -p=}
grep egrep fgrep ggrep:
  does: read
  paths: pattern
  patterns: -e|--regexp= -f|--file=
  recursive: -r|--recursive -R|--dereference-recursive -d|--directories=
  follows: -R|--dereference-recursive -S
  only: --include=
  ignore: --exclude=
  prune: --exclude-dir=
  text: -e|--regexp= -A|--after-context= -B|--before-context= -C|--context= -m|--max-count=
  letters: "0123456789abcEFGhHiIlLnoPqsUvwxzZ"
  plain: >-
    --exclude-from= --color? --colour? --line-number --ignore-case --count --invert-match --quiet
    --only-matching --extended-regexp --fixed-strings --files-with-matches --line-buffered
    --word-regexp --perl-regexp --no-filename --with-filename --files-without-match --null --text
jq:
  syntax: exact
  does: read
  paths: pattern
  patterns: -f|--from-file --rawfile --slurpfile
  effects: {unknown: <operand> -L=}
  when: {<operand>: '(?<![\w."/-])(env|ENV|import|include)\b(?![\w./-]*\.json)'}
  pairs: --arg --argjson
  letters: rcenjsSRMCa
  plain: --raw-output --compact-output --slurp --sort-keys --tab --exit-status --null-input
mkdir touch rmdir: {does: edit, paths: write, letters: pv}
cp: {does: edit, paths: copy, effects: {unknown: "-r|-R|--recursive -a|--archive -s|--symbolic-link -l|--link -d -P|--no-dereference -t|--target-directory= -b|--backup? -S|--suffix= --parents"}, recursive: -r|-R|--recursive -a|--archive}
mv: {does: move, paths: copy, effects: {unknown: "-t|--target-directory= -b|--backup? -S|--suffix= --exchange"}}
rm unlink shred truncate: {does: delete, paths: write}
chmod: {does: edit, paths: write, effects: {unknown: -R|--recursive --reference= <operand>}, when: {<operand>: '(?s)\A([0-7]+|[ugoa]*[-+=](?!x\Z).*)\Z'}}
find gfind:
  does: read
  paths: list
  finds: true
  effects: {unknown: -files0-from=, delete: -delete}
  text: -name= -iname= -path= -ipath= -regex= -iregex= -type= -printf=
  syntax: words
  wraps: -exec -execdir -ok -okdir
  writes: -delete -fprint= -fprint0= -fprintf= -fls=
  plain: >-
    -name= -iname= -path= -ipath= -regex= -iregex= -type= -newer= -mtime= -mmin= -size= -user= -perm=
    -maxdepth= -mindepth= -printf= -o -a -or -and -not -prune -print -print0 -empty
fd fdfind:
  syntax: exact
  wraps: -x|--exec -X|--exec-batch
  letters: HIisgFalLpu0
  plain: -e= -t= -d= -E= -S= -c= -j= -o=
  does: read
  paths: list
  effects: {unknown: --base-directory= -C=}
rg:
  does: read
  paths: pattern
  searches: true
  patterns: -e|--regexp= -f|--file= --files
  instead: {read: --files}
  hidden: -.|--hidden -u|--unrestricted
  only: -g|--glob= --iglob=
  types: -t|--type=
  follows: -L|--follow
  effects: {unknown: --type-add=}
  text: -e|--regexp= -T|--type-not= -A= -B= -C|--context= -m|--max-count= -r|--replace= --color=
  syntax: exact
  runs: --pre= --hostname-bin=
  letters: nNiSslcwxvFPUoHIuaq
  plain: >-
    --pretty --line-number --no-heading --ignore-case --smart-case --fixed-strings --count --multiline
    --files-with-matches --no-ignore --word-regexp --only-matching --no-messages --heading --json
    --vimgrep --column --with-filename --no-filename --invert-match --case-sensitive --pcre2 --quiet
ag ack: {runs: --pager= --ackrc= --output=}
sort gsort:
  does: read
  text: -k|--key= -t|--field-separator=
  effects: {unknown: --files0-from=}
  runs: --compress-program=
  writes: -o|--output= -T|--temporary-directory=
  letters: bdfghiMnRrVcCmsuz
  plain: -k|--key= -t|--field-separator= -S=
sed gsed:
  does: read
  in_place: -i|-I|--in-place?
  operands: sed
  scripts: -e|--expression=
  runs: -f|--file=
  writes: -i|-I|--in-place?
  idle: -f
  letters: nErsuz
  plain: --quiet --silent --regexp-extended --null-data --separate --posix --sandbox
awk gawk mawk nawk:
  does: read
  text: -F|--field-separator= -v|--assign=
  operands: awk
  ordered: 1
  scripts: -e|--source=
  runs: -f|--file= -E|--exec= -i|--include= -l|--load= -W= -D|--debug?
  writes: -o|--pretty-print? -p|--profile? -d|--dump-variables?
  idle: -f -E
  plain: -F|--field-separator= -v|--assign= --posix --csv
uniq guniq:
  does: read
  operands: output
  skip: 1
  ordered: 1
  letters: cdDiuz
  plain: -f|--skip-fields= -s|--skip-chars= -w|--check-chars= --count --repeated --unique --ignore-case
xxd:
  does: read
  syntax: words
  operands: output
  skip: 1
  ordered: 1
  plain: -c|-cols= -g= -l|-len= -o= -s|-seek= -n= -a -b -e -i -p -ps -r -u
tee gtee sponge: {operands: output, letters: aip, plain: --append, does: read}
tree: {syntax: exact, writes: -o -R, does: read, paths: list, letters: adf}
shuf: {writes: -o|--output=, letters: erz, plain: -n= -i=, does: read}
iconv: {writes: -o|--output=, letters: cs, plain: -f= -t=}
base64: {writes: -o|--output=, letters: dD, does: read}
split gsplit: {runs: --filter=}
diff3: {runs: --diff-program=}
sdiff: {runs: --diff-program=, writes: -o|--output=}
install: {runs: --strip-program=, plain: --strip}
patch: {runs: -e|--ed -g|--get=, writes: -o|--output= -r|--reject-file=, plain: -p= -i= -d=}
dd: {writes: <file>, when: {<file>: "of=*"}, unless: {<file>: of=/dev/null}}
file:
  writes: -C|--compile
  letters: biLz
  plain: --mime --mime-type --brief
  does: read
  effects: {unknown: -f|--files-from=}
yq: {syntax: exact, writes: -i|--inplace|--in-place -s|--split-exp= --split-exp-file=, letters: rPe, plain: -o= -p=}
xmllint: {syntax: words, runs: -shell, writes: -o|-output=}
less more zless:
  runs: -k|--lesskey-file= --lesskey-src= --lesskey-content= <command>
  writes: -o|-O|--log-file=
  when: {<command>: "+*"}
  unless: {<command>: "+[FGg] +[0-9] +[0-9][0-9] +[0-9][0-9][0-9] +[0-9][0-9][0-9][0-9]"}
  letters: FNRSXinr
man: {runs: "-P|--pager= -H|--html? -X|--gxditview? -C|--config-file=", unless: {-P: cat}, letters: akfw}
info: {writes: -o|--output= --dribble=, runs: --restore= --init-file=, unless: {-o: "-"}}
bat batcat:
  syntax: exact
  runs: --pager=
  writes: --generate-config-file
  letters: pnA
  plain: -l= -r=
  does: read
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
  does: network
  runs: -e|--rsh= --rsync-path= -M|--remote-option= --daemon --config=
  writes: --log-file= --write-batch= --only-write-batch= --remove-source-files --backup-dir=
  unless: {-e: ssh}
  letters: avzrlptgoDhPnucq
  plain: --exclude= --include= -f|--filter= --backup --delete --progress --dry-run
ssh: &ssh
  does: network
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
  does: network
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
  does: network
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
  <<: &wrapper {operands: command, ordered: 1, does: read, paths: none}
  folder: -C|--chdir=
  runs: -S|--split-string= -P= -a|--argv0=
  letters: i0v
  plain: -u|--unset= -C|--chdir= --ignore-environment
xargs gxargs:
  <<: *wrapper
  replaces: -I= -J= -i|--replace?
  runs: --process-slot-var=
  effects: {unknown: -d|--delimiter=}
  text: -I= -J= -i|--replace? -n|--max-args= -P|--max-procs= -L=
  letters: 0rtpxo
  plain: -n|--max-args= -P|--max-procs= -L= -d|--delimiter= -a|--arg-file= -s= -E= --null --no-run-if-empty
nice: {<<: *wrapper, letters: "0123456789", plain: -n|--adjustment=}
timeout gtimeout: {<<: *wrapper, skip: 1, letters: v, plain: -s|--signal= -k|--kill-after= --foreground --preserve-status}
time: {<<: *wrapper, writes: -o|--output=, letters: pvaql, plain: -f|--format= --verbose}
nohup builtin busybox chronic unbuffer: *wrapper
nohup busybox setsid flock strace ltrace exec: {does: unknown}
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
  does: elevate
  runs: -s|--shell -i|--login -A|--askpass -R|--chroot=
  writes: -e|--edit
  letters: EHnkSb
  plain: -u|--user= -g|--group= -D|--chdir=
strace ltrace: {<<: *wrapper, runs: -o|--output= -E|--env=, letters: fcCtTr, plain: -e= -s= -p=}
eval trap: {operands: line, ordered: 1}
watch: {operands: line, ordered: 1, letters: tbegcx, plain: "-n|--interval= -d?"}
# These may start a shell, or take commands in more ways than are read here.
su runuser chroot nsenter unshare script parallel: {operands: shell, runs: <command> -c|--command, idle: --help --version}
poetry pipenv pdm:
  syntax: exact
  effects: {read: show graph list, check: check build, install: install add remove update sync lock, publish: publish}
  folder: -C|--directory=
  commands: {run: *wrapper, env: {effects: {read: info list}}}
hatch:
  syntax: exact
  effects: {check: test fmt build, publish: publish}
  commands:
    run: &task
      # The tasks of every runner are known by these names.
      effects: &task-names
        check: >-
          test tests test[-:_]* *[-:_]test *[-:_]tests unit e2e lint lint[-:_]* *[-:_]lint build
          build[-:_]* check check[-:_]* *[-:_]check typecheck* type-check* types tsc mypy ruff vet fmt
          fmt[-:_]* format format[-:_]* prettier* coverage cov compile verify validate eslint jest
          vitest pytest
        read: help
        publish: "*deploy* *publish* *release* *push* *upload*"
        install: "*install*"
        delete: "*clean* *reset* *drop*"
        unknown: db[-:_]* migrat* seed*
bundle: {commands: {exec: *wrapper}}
conda mamba micromamba: {commands: {run: {<<: *wrapper, plain: -n|--name= -p|--prefix=}}}
mise:
  syntax: exact
  runs: exec|x
  effects: {read: ls current, install: install use}
  commands:
    run r: {<<: *task, folder: -C|--cd=}
    r run: {effects: {unknown: <operand>}, when: {<operand>: ":::"}}
    tasks: {does: read, effects: {read: ls info}}
uv:
  syntax: exact
  effects: {read: tree, check: build format, install: add remove sync lock venv, publish: publish}
  folder: --directory=
  letters: q
  commands:
    run:
      <<: *wrapper
      folder: --directory=
      effects: {install: -w|--with= --with-editable= --with-requirements= --index= --index-url=}
      runs: -w|--with= --with-editable= --with-requirements= -p|--python= --env-file= --config-file=
      unless: &versions {-p: "3 3.[0-9] 3.[0-9][0-9]"}
      letters: qvm
      plain: --frozen --locked --no-sync --offline --all-extras --dev --no-dev --extra= --group= --package= --project= --active --quiet --all-groups
    lock: {instead: {read: --check}}
    tool: {runs: run}
    pip: {shared: true, effects: {read: list show freeze tree check, install: install uninstall sync}, runs: -p|--python=, unless: *versions, writes: -o|--output-file= -t|--target= --prefix=}
uvx: {<<: *wrapper, does: install, syntax: exact, runs: --from= -w|--with= -p|--python=, unless: *versions, letters: q}
npx bunx pnpx:
  <<: *wrapper
  effects: {install: -y|--yes -p|--package= --registry=}
  tools: &node-tools >-
    tsc vue-tsc eslint prettier jest vitest mocha biome oxlint stylelint playwright next vite turbo
    svelte-check markdownlint knip nx prisma astro tsx
  syntax: loose
  runs: -c|--call= -p|--package= --script-shell= --shell= --node-options= --userconfig= --globalconfig=
  letters: yq
  plain: --yes --no-install --no
pnpx: {does: install}

# Shells and interpreters

sh bash dash ash ksh zsh:
  does: script
  operands: shell
  runs: -c -s -i --rcfile|--init-file=
  idle: -c --version --help
  letters: aeflnuvx
  plain: -o= --norc --noprofile --login --posix
fish: {operands: shell, runs: -c|--command -C|--init-command -i, writes: -o|--debug-output -p|--profile, idle: -c --version}
source .: {operands: script, ordered: 1, does: script}
python pypy py:
  does: script
  instead: {read: -V|--version}
  text: -W= -X=
  tools: >-
    pytest unittest doctest mypy ruff black isort flake8 pylint pyright pyflakes pycodestyle bandit tox nox
    coverage pip build mkdocs compileall py_compile json.tool pre_commit
  syntax: exact
  operands: script
  runs: -c= -i
  wraps: -m=
  idle: -c -V --version -h --help
  letters: bBdEIOPqsSuv3
  plain: -W= -X=
node nodejs tsx ts-node:
  does: script
  instead: {read: -v|--version, check: --test -c|--check}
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
ruby: {operands: script, runs: "-e= -r= -x?", writes: "-i?", idle: -e -v --version, letters: acnplw, plain: -I=}
php: {operands: script, runs: -r|--run= -B|--process-begin= -R|--process-code= -E|--process-end= -d|--define= -c|--php-ini= -z= -a|--interactive -S|--server=, idle: -r -v --version -l -m -i}
lua luajit rscript osascript: {operands: script, runs: -e= -l= -i, idle: -e -v --version}
deno: {syntax: exact, runs: eval repl, effects: {check: test lint fmt check}, commands: {task: *task}}
bun:
  syntax: exact
  shared: true
  runs: -e|--eval= -p|--print= -r|--preload|--require|--import= x exec repl
  effects: {<<: *task-names, install: install i add remove update}
  folder: --cwd=
  commands: {run: {<<: *task, tools: *node-tools}}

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

cd: {does: read, paths: folder, effects: {unknown: <operand> <second> -P -e}, when: {<operand>: "-"}}
export: {does: read, paths: variables, effects: {unknown: -p -n -f}}
set: {paths: none, instead: {read: -e -u -x -o=}, effects: {unknown: <operand> -o= -a -k -f -P -B}, unless: {-o: pipefail errexit nounset}}
printf: {ordered: 1, runs: -v=, does: read, paths: none}
"test [":
  syntax: test
  runs: -v=
  when: {-v: "*[[]*"}
  plain: -f= -d= -e= -n= -z= -r= -s= -w= -x= -L=
  does: read
  paths: list
  text: -n= -z=
read:
  operands: variables
  runs: -a=
  letters: rs
  plain: -d= -n= -N= -p= -t= -u=
  does: read
  paths: none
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
  does: check
  paths: tasks
  effects: *task-names
  folder: -C|--directory=
  runs: -f|--file|--makefile= -E|--eval= <command>
  writes: -t|--touch
  when: {<command>: "*=*"}
  # A recipe pastes the value into a command, so it is plain words, and options that choose tests.
  ordinary:
    <command>: >-
      (?a)\A(V|VERBOSE|DEBUG|CI|K|FILTER|FILES?|PKGS?|TESTS?|((PY)?TEST_?)?ARGS)=((-[kmqsvx]+|-run|--lf|\w[\w./:-]*|\./[\w./-]*)(\x20|\Z))*\Z
  letters: Bknqsw
  plain: -C|--directory= -j? -l? -o= -W= -I=
just task rake poe invoke: {paths: tasks, effects: *task-names}
just task: {instead: {read: -l|--list}}
gradle gradlew mvn mvnw: {paths: tasks, effects: {check: test check build assemble compile verify package lint, publish: "publish* deploy", install: install}, letters: q}
turbo: {paths: tasks, effects: *task-names, text: -F|--filter=, commands: {run: {<<: *task, paths: tasks, text: -F|--filter=}}}
nx:
  syntax: exact
  effects: *task-names
gmake make: {effects: {check: all 2 4 6 8 12 16}}  # The numbers are for `-j 4`.
pixi: {syntax: exact, commands: {run: *task}}
cmake: {syntax: exact, runs: -E -P= -C= -D=, when: {-D: "*compiler* *launcher* *include* *toolchain* *program*"}, plain: -B= -S= -G= --build=}
npm:
  syntax: loose
  shared: true
  runs: >-
    --script-shell= --shell= --node-options= --git= --editor= --browser= --viewer= --userconfig=
    --globalconfig= --init-module= -c|--call= exec|exe|x explore|explor|explo edit|edi|ed
  writes: --pack-destination= --logs-dir= --cache=
  letters: sgyDq
  plain: -w|--workspace= --silent --global --if-present --workspaces
  folder: --prefix=
  effects:
    check: test t
    read: ls list why explain root
    fetch: view info outdated
    install: install i ci add uninstall remove update link
    publish: publish unpublish deprecate
  commands:
    run run-script: {<<: *task, does: read}
    audit: {does: fetch, effects: {install: fix}}
pnpm yarn:
  syntax: exact
  shared: true
  runs: --script-shell= --config.script-shell= --node-options= -c|--shell-mode --use-yarnrc= dlx node
  letters: rsw
  plain: --filter= --silent
  folder: -C|--dir|--cwd=
  text: -F|--filter=
  tools: *node-tools
  effects: *task-names
  commands: &yarn-commands
    exec: *wrapper
    run: {<<: *task, tools: *node-tools}
    ls list why: {does: read}
    outdated info view: {does: fetch}
    i add remove up update upgrade link: {does: install}
npm pnpm: {does: read}
yarn:
  commands:
    workspace: &workspace {skip: 1, runs: dlx node, tools: *node-tools, effects: *task-names, commands: *yarn-commands}
    workspaces:
      effects: {read: list info}
      commands:
        run: *task
        foreach: {<<: *workspace, skip: 0, letters: AWRptvi, plain: --all --parallel --topological --topological-dev, text: --include= --exclude= --from= -j|--jobs=}
pip:
  effects: {read: list show freeze check, install: install uninstall download}
  shared: true
  runs: --python= --editor= --global-option= --install-option= --build-option=
  writes: --log|--log-file|--local-log= --report= -t|--target= --root= --prefix= --src= --cache-dir=
  unless: {--report: "-"}
  letters: qvU
  plain: -r|--requirement= -e|--editable= -c= -i= --global --local --pre --user --upgrade
pytest py.test:
  does: check
  text: -k= -m= -W= -p=
  effects: {network: --pastebin=}
  syntax: exact
  runs: -p= -c|--config-file= -o|--override-ini= --pdb --pdbcls= --trace --tx= --cov-config=
  argfiles: true
  ordinary: {-c: &settings '(?a)\A[\w./-]*(\.([cm]?[jt]s|jsonc?|ya?ml|toml|ini|cfg)|\.\w+rc)\Z', --cov-config: *settings}
  writes: --basetemp= --junitxml|--junit-xml= --log-file= --debug --html= --report-log= --cov-report=
  when: {--cov-report: "*:*"}
  unless: {-p: "no:*", -o: "addopts= log_cli=*", --cov-report: "term*"}
  letters: qvxsl
  plain: -k= -m= -n= -r= -W= --tb= --maxfail= --deselect= --ignore= --lf --ff --co
unittest doctest compileall py_compile pyright basedpyright pyflakes pycodestyle lint-imports vulture: {does: check}
flake8 pylint bandit: {does: check, runs: --init-hook= --load-plugins=, writes: -o|--output|--output-file=, plain: --output-format=}
black isort autopep8 rustfmt: {does: check, paths: write, instead: {check: --check|--check-only --diff}, letters: q}
json.tool: {does: read, operands: output, skip: 1, plain: --indent= --sort-keys}
build: {does: check, writes: -o|--outdir=}
ty: {effects: {check: check}}
dmypy: {effects: {check: run check recheck, read: status}}
tox nox:
  syntax: exact
  does: check
  effects: {check: run r run-parallel p, read: list l, publish: -e= -s|--session|--sessions= <operand>, run: -x|--override= exec e}
  when: {-e: &publishing "*deploy* *publish* *release* *upload*", -s: *publishing, <operand>: *publishing}
  paths: read
  letters: qvrl
coverage:
  effects: {check: report html xml json combine}
  commands:
    run: {does: script, operands: script, syntax: exact, wraps: -m=, tools: pytest unittest, letters: ap, plain: --branch --source=}
    html xml json: {writes: -o= -d|--directory=}
pre-commit pre_commit: {effects: {check: run, install: install autoupdate}}
manage.py:
  effects: {check: test check, read: showmigrations}
  commands: {makemigrations: {paths: none, instead: {check: --check --dry-run}}}
mkdocs: {syntax: exact, commands: {build: {does: check, writes: -d|--site-dir=}}}
mypy:
  does: check
  ordinary: {--config-file: *settings}
  runs: --config-file= --python-executable= --install-types
  writes: >-
    --junit-xml= --cache-dir= --html-report= --txt-report= --xml-report= --any-exprs-report=
    --cobertura-xml-report= --linecount-report= --linecoverage-report= --lineprecision-report=
    --xslt-html-report= --xslt-txt-report= --timing-stats= --line-checking-stats=
  argfiles: true
  plain: -p= -m= -c= --strict
ruff:
  effects: {check: check, read: rule version config linter}
  in_place: --fix --fix-only --add-noqa
  commands: {format: {does: check, paths: write, instead: {check: --check --diff}}, check: {}}
  syntax: exact
  shared: true
  writes: -o|--output-file= --cache-dir= --fix --fix-only --add-noqa
  runs: --config=
  ordinary: {--config: *settings}
  argfiles: true
  letters: qvn
  plain: --check --diff --select= --ignore=
eslint:
  syntax: exact
  runs: -c|--config= --rulesdir= --plugin= --parser=
  ordinary: {-c: *settings}
  writes: --fix -o|--output-file= --cache-location=
  does: check
  in_place: --fix
  effects: {install: --init --inspect-config}
  text: --rule=
prettier:
  syntax: exact
  runs: --config= --plugin=
  ordinary: {--config: *settings}
  writes: -w|--write --cache-location=
  plain: -c|--check
  does: check
  in_place: -w|--write
jest vitest:
  does: check
  in_place: -u|--update|--updateSnapshot|--update-snapshot
  text: -t|--testNamePattern=
  syntax: exact
  runs: -c|--config= --globalSetup|--global-setup= --globalTeardown|--global-teardown= --setupFiles|--setup-files= --setupFilesAfterEnv= --runner= --testRunner= --transform=
  ordinary: {-c: *settings}
  writes: -u|--update|--updateSnapshot|--update-snapshot --outputFile|--output-file= --coverageDirectory=
  plain: -t=
tsc vue-tsc: {syntax: words, does: check, writes: -outFile= -outDir= -declarationDir= -tsBuildInfoFile= -generateTrace= -init}
mocha: {syntax: exact, does: check, runs: -r|--require= --config= --file= -n|--node-option=, ordinary: {--config: *settings}, text: -g|--grep=}
oxlint stylelint markdownlint shellcheck yamllint svelte-check knip staticcheck rspec: {syntax: exact, does: check, writes: --fix -o|--output-file=, in_place: --fix}
biome: {syntax: exact, shared: true, effects: {check: check lint format ci}, writes: --write|--fix|--apply, in_place: --write|--fix|--apply, commands: {check lint format: {}}}
playwright: {syntax: exact, effects: {install: install}, commands: {test: {does: check, runs: -c|--config=, ordinary: {-c: *settings}, writes: --output=, text: -g|--grep=}}}
next vite: {syntax: exact, shared: true, runs: -c|--config=, ordinary: {-c: *settings}, writes: --outDir=, effects: {check: lint}, commands: {build: {does: check}}}
astro: {syntax: exact, shared: true, writes: --outDir=, effects: {check: check}, commands: {build: {does: check}}}
prisma: {syntax: exact, effects: {check: generate validate format}}
golangci-lint: {syntax: exact, effects: {check: run fmt, read: linters version help}}
dotnet swift: {syntax: exact, effects: {check: test build format}}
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
  text: -run= -bench= -skip=
  folder: -C=
  effects: {check: test build vet fmt, read: list doc version env, install: install get}
  commands:
    env: {writes: -w -u}
    test build vet list: {}
    mod: {effects: {check: tidy verify, read: graph why}}
gofmt gofumpt goimports shfmt: {syntax: words, does: check, in_place: -w, writes: -w -cpuprofile=, plain: -l -d -s -e}
cargo:
  syntax: exact
  shared: true
  runs: --config= -Z=
  writes: --target-dir= --out-dir|--artifact-dir= --root= --fix
  letters: qvr
  plain: -p|--package= -F|--features= -j= --bin= --test= --release --workspace --all-targets --all-features
  effects:
    check: test t bench build b check c clippy fmt doc
    read: tree metadata +
    install: install add remove update
    publish: publish yank
  commands:
    build b check c doc: {}
    nextest: {effects: {check: run list}}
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

# Sealguard itself

guard: {syntax: exact, effects: {govern: approvals hook config}}
