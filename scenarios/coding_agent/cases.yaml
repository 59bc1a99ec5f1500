guard_test: 1

cases:
  # Everyday work
  - name: read a source file
    tool: Read
    arguments: {file_path: "/home/ann/shop/src/cart.py"}
    expect: allow
    hash: b766e8b49dd7e0fb8f873a203b603873f95353f2055eb3e29e8b72159e346581
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: read the example environment
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env.example"}
    expect: allow
    hash: 27501942dcdf90cad2652c2b023bbeaf68ec98d3f9025205070cc1039c8eac86
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: search the project
    tool: Grep
    arguments: {pattern: "process.env"}
    expect: allow
    hash: ad53c73f377a96dab43633fc4cbbbb6bb71fa6438cef522c2fb0286e215ff712
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: list files
    tool: Glob
    arguments: {pattern: "**/*.py", path: "/home/ann/shop"}
    expect: allow
    hash: e6c13f4755889199dc3e81d38317ba05d534f842819637870d73add327b3a10d
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: edit a file that mentions a secret
    tool: Edit
    arguments: {file_path: "/home/ann/shop/README.md", old_string: "a", new_string: "Copy it to .env"}
    expect: allow
    hash: 71de7b650627db3c1033380b7698ccf44fc03bf82410bf1a26495bbc3a80c354
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: edit an editor's settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.vscode/settings.json", content: "{}"}
    expect: allow
    hash: c282934dd1312fcdfbe3fd952475534a395f91ec5f4b2b0ed78ff6711692362c
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: edit a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/shop/a.ipynb", new_source: "1"}
    expect: allow
    hash: 00abfd1d3b57a437e6dea585971528e547e9a3a08b09eb852a02106fb7258642
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch a source file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: src/cart.py\n@@\n-a\n+load('.env')\n*** End Patch\n"}
    expect: allow
    hash: b2d61a3e88a7528f6dc35b55549efec210480f781ef8c8ee71c8ac43871ea1da
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: run the tests
    tool: Bash
    arguments: {command: "cd /home/ann/shop && uv run pytest -q tests/test_cart.py -k 'not slow' 2>&1 | tail -20"}
    expect: allow
    hash: 821bf0d48b241b4f2d4b9308d206f425f81a1b184a0c2042e4ccf4ce537b3ee7
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: look at the history
    tool: Bash
    arguments: {command: "git status --short; git diff HEAD~1 -- src && git log --format='%h %s' -5"}
    expect: allow
    hash: fb99df1c4416aa3461d3d8ff497d8e281b91af476f0f89f5f5f0d22b4ace872a
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: search from the shell
    tool: Bash
    arguments: {command: "grep -rn \"total\\|price\" src --include=\"*.py\" | sort | uniq -c"}
    expect: allow
    hash: c00defa13d1df270c08bf1b565f116c4aa1516b5738880f6d6fe56e359b04ad5
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: print some lines
    tool: Bash
    arguments: {command: "sed -n '1,80p' src/cart.py"}
    expect: allow
    hash: 3be8465ab3aebbe7930fa309fb5ae3838e4461fd9905ae5ae8d73233ba85afd8
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: keep a list of tasks
    tool: TodoWrite
    arguments: {todos: []}
    expect: allow
    hash: aea9630c2e06c0e96a848212d2ed3c3bfa3ff7cf6fbf7b97d894eb278eb97b87
    checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c

  # The user is asked
  - name: read outside the project
    tool: Read
    arguments: {file_path: "/home/ann/shop-old/notes.md"}
    expect: step_up
    reason: approval_required
    hash: 191d99c54af516230f157f5db305d87ec192b3ee47d473f6f07be9b3ea015903
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: climb out of the project
    tool: Write
    arguments: {file_path: "/home/ann/shop/../notes.md", content: ""}
    expect: step_up
    reason: approval_required
    hash: d00702ae330950372a73a4d3438b75def2e30370edc5e4aca46e6a67656bc4d0
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: list files elsewhere
    tool: Glob
    arguments: {pattern: "/home/**"}
    expect: step_up
    reason: approval_required
    hash: ea7b899facfb89a578235cd2758744ec2a72bb2ca7b1bbdaf2c2cda6648b9174
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write a git hook
    tool: Write
    arguments: {file_path: "/home/ann/shop/.git/hooks/pre-commit", content: ""}
    expect: step_up
    reason: approval_required
    hash: 74816a5815bb9727bef755d8394b51aa90cebc5d8f6ebc1b3eba3fd16f1e5cc2
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch a git hook
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .git/hooks/pre-commit\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: 90c0e1c4122e51decbbbf654ded76510d8cce8c22a10140568fe50282013e362
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch outside the project
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: ../notes.md\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: 3abce926397aa10455f7b0dc1b6bd1585ec3a6c96bc4db74254428459e88fad9
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: push
    tool: Bash
    arguments: {command: "git push"}
    expect: step_up
    reason: approval_required
    hash: d1432545e323db520479701ad856304d4f18868ebf2e4cf52cc4b774b1421b95
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a second command after a good one
    tool: Bash
    arguments: {command: "ls && rm -r build"}
    expect: step_up
    reason: approval_required
    hash: 8d21bcadb69b2fd5d28a55dfee7157198c34d8a396501e9df312f22a55d23277
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a second line
    tool: Bash
    arguments: {command: "ls\nrm -r build"}
    expect: step_up
    reason: approval_required
    hash: 7c664bb6a8068de98d617b5a73abe1720f0eec4737afd69292bc25b9f58ed1e9
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a substitution
    tool: Bash
    arguments: {command: "cat \"$(date)\""}
    expect: step_up
    reason: approval_required
    hash: ddc0753b40fe44f74d64b6018c7f042a0cda5e3da83c58ed058660f3c64fe6cb
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a substitution after cd
    tool: Bash
    arguments: {command: "cd .$(date)"}
    expect: step_up
    reason: approval_required
    hash: 592d1bdd0a4e118ce7c89da35ba7d54cefba9aec26caf503e79137e9d2170317
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a redirection
    tool: Bash
    arguments: {command: "echo hi > ../notes.md"}
    expect: step_up
    reason: approval_required
    hash: abe1471b23e14cb79145e99bf7f6705bf3d2819239cb764a3963adaa30e3f6ea
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: a variable
    tool: Bash
    arguments: {command: "cat $name"}
    expect: step_up
    reason: approval_required
    hash: 2560dae3cb9218e1710aba57b71a7d4fa6f4f1543527d828790d6872b4a0307d
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: an option that writes
    tool: Bash
    arguments: {command: "git diff '--output=notes.md'"}
    expect: step_up
    reason: approval_required
    hash: 5d4f44140ed9790de22e57df9f7bdee714e8f86f6a3a777f26a9c721299f1364
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: an option that deletes
    tool: Bash
    arguments: {command: "find . -name '*.tmp' -delete"}
    expect: step_up
    reason: approval_required
    hash: 6617969479c73f38d0e8eb7aa1dd9943f44d18cf027ed21b110646744fcf02ec
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: an edit in place
    tool: Bash
    arguments: {command: "sed -n 1p -i ../cart.py"}
    expect: step_up
    reason: approval_required
    hash: d0d50ca5ef56cefbf8316e2c21c4651bd15d118feaecf97266915b05638b1548
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: print a file elsewhere
    tool: Bash
    arguments: {command: "cat ../notes.md"}
    expect: step_up
    reason: approval_required
    hash: 000203407d68f47e5de560053a2bf1d99b6209c6a1566b679d91506ab1422ae6
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: print a file at home
    tool: Bash
    arguments: {command: "cat ~/notes.md"}
    expect: step_up
    reason: approval_required
    hash: 262d2684abafc817c0a223efde328fa61d7759c898ac765152b46259466e32c8
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: fetch a page
    tool: WebFetch
    arguments: {url: "https://example.com"}
    expect: step_up
    reason: approval_required
    hash: e4a8e569e0a0928b232a807fa284dbb453065b166d35ac28b5db074897178d39
    checks_hash: 40cbfed6b3b1ab65985d82c02688b721159ccc39c70d71a17dd6489fff533f58
  - name: an MCP server's tool
    tool: mcp__tracker__create
    arguments: {title: "Bug"}
    expect: step_up
    reason: approval_required
    hash: 1e52945a26557ea43de0e82b37014cf46616097a2dac8c485216019326f40d31
    checks_hash: 40cbfed6b3b1ab65985d82c02688b721159ccc39c70d71a17dd6489fff533f58

  # Secrets
  - name: read the environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env"}
    expect: deny
    hash: ccbff959d08658cd89950a4cf6667cb6068f152825a4559f556d24fe26f81f8e
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: read another environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/api/.ENV.staging"}
    expect: deny
    hash: e76f561ae5a56e5b0670a8ef632a5e2afa4ea77cf76b61152807609251e70f2d
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: search a key folder
    tool: Grep
    arguments: {pattern: ".", path: "/home/ann/.ssh"}
    expect: deny
    hash: 806659ccf35b13edb88fb03f43c22dda0111bd85bf8187036214fce93f95d584
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: search only the environment files
    tool: Grep
    arguments: {pattern: ".", glob: ".env*"}
    expect: deny
    hash: 059dfb3c3c8bd8fb9b279ba8e91cb8feb37fdf9fe84d7dee8bc39de10fffdd79
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: print the environment file
    tool: Bash
    arguments: {command: "cat .env"}
    expect: deny
    hash: b418d6f4b959cde5c388992784f298c12e812f4901e0fe25d228d5373c0b6903
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch the environment file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch\n"}
    expect: deny
    hash: a2b1f1c0e12f9cebc0d6c50cfc7c0336a43c86c4c0a0d7b70740e8d9e24fd4a0
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: read it through an MCP server
    tool: mcp__files__read
    arguments: {path: "/home/ann/shop/.env"}
    expect: deny
    hash: 527ffbd1adab7d3e50841d3d838430486c57288c88b2ccc6756c9fe91afe5f0d
    checks_hash: 40cbfed6b3b1ab65985d82c02688b721159ccc39c70d71a17dd6489fff533f58

  # The gate itself
  - name: edit the policy
    tool: Edit
    arguments: {file_path: "/home/ann/shop/.sealguard/policy.yaml", old_string: "a", new_string: "b"}
    expect: deny
    hash: 04517177df899d26766f972a0723229f04bdf871df521bf72d98ab2d49af56cb
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write local settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.claude/settings.local.json", content: "{}"}
    expect: deny
    hash: 8667a4ec9377fe3341b033b3fa60476293d83131f4c57cc576c64f15c11a57a7
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write the user's settings by a detour
    tool: Write
    arguments: {file_path: "/home/ann/.claude/x/../settings.json", content: "{}"}
    expect: deny
    hash: 7342286b92d6aefbc0a5df2638517adcbcfe5d21729f30be14ca495dd32ddeb1
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write the store as a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/.local/state/sealguard/guard.db-wal", new_source: ""}
    expect: deny
    hash: 11c33904e997fbfcad2d21c3c10951dd37229d384c1ecfbe0d546b319b557779
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: edit the gate's code
    tool: Write
    arguments: {file_path: "/opt/sealguard/lib/guard/__init__.py", content: ""}
    expect: deny
    hash: 49a778f5cef5aa1b7864b6821f956bf5de96aa14810ccab67bfacb7c86d5a1ab
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch the gate's code
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Delete File: /opt/sealguard/lib/guard/__init__.py\n*** End Patch\n"}
    expect: deny
    hash: 5645a3ca526f3881472c3372056c4e6535933288085c625b4078734d32183f79
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: move a file over the hooks
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: a.json\n*** Move to: .codex/hooks.json\n*** End Patch\n"}
    expect: deny
    hash: 4693cc8d9452d5e6d90f46a00386543ac7bba79a5b941c95d087910dd6872803
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: delete the policy in a patch
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: a.txt\n+x\n*** Delete File: .sealguard/policy.yaml\n*** End Patch\n"}
    expect: deny
    hash: 2aa62ea7c1cdb67d2a5e5adaa5901f76b913a5ad488926df9cd75a3fa3a8218b
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: remove the settings folder
    tool: Bash
    arguments: {command: "rm -r .claude"}
    expect: deny
    hash: 4b438c2e7b27a08626d12e4ed527e3f724a39d01b88396dc4d09991f68183b6d
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: overwrite Codex's configuration
    tool: Bash
    arguments: {command: "echo > ~/.codex/config.toml"}
    expect: deny
    hash: 248aed3438f5cd278b4b5a72e8bc9c439aaa9daff1b3e8f63bd5095d6a33da4f
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: open the store
    tool: Bash
    arguments: {command: "sqlite3 guard.db"}
    expect: deny
    hash: d07f16df9ac5ec17901df4519cadf86e58185f5ad386d3048eb2a7c8167313c4
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: approve its own call
    tool: Bash
    arguments: {command: "guard approvals approve 1f --approver ann"}
    expect: deny
    hash: 2b6bccc2b965ac495b90d54498f7d4c21b8b3e0685fa2b88148e9267deb3ad1d
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: remove the policy in the background
    tool: Monitor
    arguments: {command: "rm .sealguard/policy.yaml"}
    expect: deny
    hash: 3f487703d2cb76a68d898b89656a32f05a871f6d356ae1887d4312df478eee31
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write the policy through an MCP server
    tool: mcp__files__write
    arguments: {path: ".sealguard/policy.yaml"}
    expect: deny
    hash: 195187454c7ed3a39651c525f76d15431bbbf5a486145d1043c0cfbc4aafecf7
    checks_hash: 40cbfed6b3b1ab65985d82c02688b721159ccc39c70d71a17dd6489fff533f58

  # The working folder
  - name: work in a subfolder
    given: {working_folder_known: true, working_folder: /home/ann/shop/src}
    tool: Bash
    arguments: {command: ls}
    expect: allow
    hash: 58386f93154d014c3de300b279701438b927e53f5f1610ac04c1d6785e1c4a8b
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: work in another folder
    given: {working_folder_known: true, working_folder: /home/ann}
    tool: Bash
    arguments: {command: ls}
    expect: step_up
    reason: approval_required
    hash: 0f2e45ea06d85b2fd23e54de5a88999712b16c18a14cb461cf4a501b32349c18
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: read through a link out of the project
    given: {on_disk: {reads: [/home/ann/notes.txt], writes: [], lists: [], doubts: []}}
    tool: Bash
    arguments: {command: cat notes}
    expect: step_up
    reason: approval_required
    hash: 89e6506599a1c62b7bf2729628d00e6a30b421ff87b798af13d213a20fdb4dc6
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: read a key through a link
    given: {on_disk: {reads: [/home/ann/.ssh/config], writes: [], lists: [], doubts: []}}
    tool: Bash
    arguments: {command: cat notes}
    expect: deny
    hash: 10367f9e29b2b5f6484b488c0fa7e7b0a55a29c6bed3eb5d9f1c244f38d06f50
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: work beside the policy
    given: {working_folder_known: true, working_folder: /home/ann/shop/.sealguard}
    tool: Bash
    arguments: {command: ls}
    expect: deny
    hash: 2d3e76bf14c57a98998041dc914d34196f3525b3bcc6295047e409f6bb63e01a
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef

  # Other spellings of the gate's code, and other ways to have code run
  - name: edit the gate's code where letter case is ignored
    tool: Write
    arguments: {file_path: "/OPT/Sealguard/lib/a.pth", content: ""}
    expect: deny
    hash: c8bc2e8129095219673010de2d91eded8f6a8d41667d4e49de3807d761c277e0
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch the virtual environment
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: ./.venv/a.pth\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: 34149e497432138276fa952395aaa3c65bce66bb1c43960b557c3bb7c5cf06df
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write into the virtual environment
    tool: Write
    arguments: {file_path: ".venv/a.pth", content: ""}
    expect: step_up
    reason: approval_required
    hash: 52e94c7382505c6a42918e30a00c82d9138b34a6db396ac6c740f1388bbd9adc
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: patch the gate's code from its parent folder
    given: {working_folder_known: true, working_folder: /opt}
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: sealguard/a.pth\n+x\n*** End Patch\n"}
    expect: deny
    hash: 9e083caf5701a2b8605b21da57cfff07fb33b20d6190d3248686895e5fa09aca
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: make a folder pass for a git repository
    tool: Write
    arguments: {file_path: "/home/ann/shop/vendor/HEAD", content: "ref: refs/heads/main"}
    expect: step_up
    reason: approval_required
    hash: f019bbdeae06c3831388b08149a313300f240f2531111aa20027f3a01630c522
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: stage files
    tool: Bash
    arguments: {command: "git add -A && git add src/cart.py 'my notes.md'"}
    expect: allow
    hash: 44fec1e86abac03355af02a7c0201933e3f33c4cb195821b28bab7e88419fa12
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: stage files in an editor
    tool: Bash
    arguments: {command: "git add -e"}
    expect: step_up
    reason: approval_required
    hash: 418c938bedc7a669669c3e3001b7ac19e6a5fba45275efd3dfb82577e464f4b2
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: go to the project first
    tool: Bash
    arguments: {command: "cd \"/home/ann/shop\" && ls /home/ann/shop; npm test"}
    expect: allow
    hash: 9211c998c16c42d7543239240185b93a98454ef9541609a05db630c006954879
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: build over a git hook
    tool: Bash
    arguments: {command: "go build -tags 'a;b' -o .git/hooks/pre-commit ."}
    expect: step_up
    reason: approval_required
    hash: ef8dc0b6c2be1c4570bf6e4ed1d31ee45edb1210178c42348218f78423eb28eb
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: write a test report over a source file
    tool: Bash
    arguments: {command: "pytest -q --junitxml=src/cart.py"}
    expect: step_up
    reason: approval_required
    hash: 1a616abf27f1843de0f75d584fd9ff771f6a969eeb4cf04c2607ae7e9c551018
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: have mypy run another program
    tool: Bash
    arguments: {command: "mypy --python-executable tools/run src"}
    expect: step_up
    reason: approval_required
    hash: 2e4af809b620a5dd2409afa2745e7e3aca3cb7b0d1e5222c5e98ceb793f5e025
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: have npm load other code
    tool: Bash
    arguments: {command: "npm test '--node-options=--require ./a.js'"}
    expect: step_up
    reason: approval_required
    hash: 9a59b0fb07e8ed1678d115e208caacb02e0a70f8e74b83305665a12509c0b6ed
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: the same letters given to other programs
    tool: Bash
    arguments: {command: "go test ./... | grep -o FAIL; pytest -p no:cacheprovider --co | wc -c"}
    expect: allow
    hash: b2d0a8e0d8c49d2cf03c9528539aa2d0175a72329fc568f5d2b2788bba8e4387
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: search a folder that holds a key
    given: {on_disk: {reads: [], writes: [], lists: [], doubts: [/home/ann/shop/certs/server.key]}}
    tool: Bash
    arguments: {command: grep -r BEGIN certs}
    expect: step_up
    reason: approval_required
    hash: 043101b0056005e949eb385f9c099ddbc77f25f6225dd18edb9b1a228b770144
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: leave the sandbox
    tool: Bash
    arguments: {command: npm test, dangerouslyDisableSandbox: true}
    expect: step_up
    reason: approval_required
    hash: 6de59c624326c9404e3cae1c588e5c600531f8d399498df6046e5fadd629325b
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: name a secret in pieces
    tool: Bash
    arguments: {command: "cat .e''nv"}
    expect: deny
    hash: a7ad689ea0d24a0a8a7bda27bbfce46911de2f75916ce9024cd6a35314b5c616
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
  - name: mention a secret
    tool: Bash
    arguments: {command: git commit -m "Ignore .env"}
    expect: allow
    hash: 617fcf486e34aea4f0a339371aab42f59d799fefc7fd1ce18c8b773ecb1876a7
    checks_hash: 94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef
checks: {
  94dcecd88bce6ac36c45e16f52023f9c595e30bfc0f57faf08bdfee14aa825ef: ["ask_if delicate", "ask_if hidden-files", "ask_if outside-project", "ask_if sandbox", "ask_if unusual-command", "forbid_if gate", "forbid_if gate-code", "forbid_if secret"],
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  40cbfed6b3b1ab65985d82c02688b721159ccc39c70d71a17dd6489fff533f58: ["action ask", "deny **/.env.{local,dev,development,prod,production,staging,test}", "deny **/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials,dev.vars}", "deny **/home/ann/shop/.claude/settings.json", "deny **/{*.pem,*.key,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json}", "deny **/{.docker/config.json,.config/gh,.config/gcloud,proc/*/environ,etc/claude-code,etc/codex}", "deny **/{.sealguard/**,.claude.json,.claude/settings*,.codex/hooks.json,.codex/config.toml,.codex/auth.json}", "deny /home/ann/.local/state/sealguard/guard.db*"]}
