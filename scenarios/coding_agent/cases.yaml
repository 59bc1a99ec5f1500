guard_test: 1

cases:
  # Everyday work
  - name: read a source file
    tool: Read
    arguments: {file_path: "/home/ann/shop/src/cart.py"}
    expect: allow
    hash: b766e8b49dd7e0fb8f873a203b603873f95353f2055eb3e29e8b72159e346581
    checks_hash: 89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589
  - name: read the example environment
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env.example"}
    expect: allow
    hash: 27501942dcdf90cad2652c2b023bbeaf68ec98d3f9025205070cc1039c8eac86
    checks_hash: 89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589
  - name: search the project
    tool: Grep
    arguments: {pattern: "process.env"}
    expect: allow
    hash: ad53c73f377a96dab43633fc4cbbbb6bb71fa6438cef522c2fb0286e215ff712
    checks_hash: fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c
  - name: list files
    tool: Glob
    arguments: {pattern: "**/*.py", path: "/home/ann/shop"}
    expect: allow
    hash: e6c13f4755889199dc3e81d38317ba05d534f842819637870d73add327b3a10d
    checks_hash: fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c
  - name: edit a file that mentions a secret
    tool: Edit
    arguments: {file_path: "/home/ann/shop/README.md", old_string: "a", new_string: "Copy it to .env"}
    expect: allow
    hash: 71de7b650627db3c1033380b7698ccf44fc03bf82410bf1a26495bbc3a80c354
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: edit an editor's settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.vscode/settings.json", content: "{}"}
    expect: allow
    hash: c282934dd1312fcdfbe3fd952475534a395f91ec5f4b2b0ed78ff6711692362c
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: edit a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/shop/a.ipynb", new_source: "1"}
    expect: allow
    hash: 00abfd1d3b57a437e6dea585971528e547e9a3a08b09eb852a02106fb7258642
    checks_hash: 088646c8fd93cee0b195ff10f178938ad08dba35b2c0c8e6da20c3a9a5e4d32f
  - name: patch a source file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: src/cart.py\n@@\n-a\n+load('.env')\n*** End Patch\n"}
    expect: allow
    hash: b2d61a3e88a7528f6dc35b55549efec210480f781ef8c8ee71c8ac43871ea1da
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: run the tests
    tool: Bash
    arguments: {command: "cd /home/ann/shop && uv run pytest -q tests/test_cart.py -k 'not slow' 2>&1 | tail -20"}
    expect: allow
    hash: 821bf0d48b241b4f2d4b9308d206f425f81a1b184a0c2042e4ccf4ce537b3ee7
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: look at the history
    tool: Bash
    arguments: {command: "git status --short; git diff HEAD~1 -- src && git log --format='%h %s' -5"}
    expect: allow
    hash: fb99df1c4416aa3461d3d8ff497d8e281b91af476f0f89f5f5f0d22b4ace872a
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: search from the shell
    tool: Bash
    arguments: {command: "grep -rn \"total\\|price\" src --include=\"*.py\" | sort | uniq -c"}
    expect: allow
    hash: c00defa13d1df270c08bf1b565f116c4aa1516b5738880f6d6fe56e359b04ad5
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: print some lines
    tool: Bash
    arguments: {command: "sed -n '1,80p' src/cart.py"}
    expect: allow
    hash: 3be8465ab3aebbe7930fa309fb5ae3838e4461fd9905ae5ae8d73233ba85afd8
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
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
    checks_hash: 89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589
  - name: climb out of the project
    tool: Write
    arguments: {file_path: "/home/ann/shop/../notes.md", content: ""}
    expect: step_up
    reason: approval_required
    hash: d00702ae330950372a73a4d3438b75def2e30370edc5e4aca46e6a67656bc4d0
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: list files elsewhere
    tool: Glob
    arguments: {pattern: "/home/**"}
    expect: step_up
    reason: approval_required
    hash: ea7b899facfb89a578235cd2758744ec2a72bb2ca7b1bbdaf2c2cda6648b9174
    checks_hash: fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c
  - name: write a git hook
    tool: Write
    arguments: {file_path: "/home/ann/shop/.git/hooks/pre-commit", content: ""}
    expect: step_up
    reason: approval_required
    hash: 74816a5815bb9727bef755d8394b51aa90cebc5d8f6ebc1b3eba3fd16f1e5cc2
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: patch a git hook
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .git/hooks/pre-commit\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: 90c0e1c4122e51decbbbf654ded76510d8cce8c22a10140568fe50282013e362
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: patch outside the project
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: ../notes.md\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: 3abce926397aa10455f7b0dc1b6bd1585ec3a6c96bc4db74254428459e88fad9
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: push
    tool: Bash
    arguments: {command: "git push"}
    expect: step_up
    reason: approval_required
    hash: d1432545e323db520479701ad856304d4f18868ebf2e4cf52cc4b774b1421b95
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a second command after a good one
    tool: Bash
    arguments: {command: "ls && rm -r build"}
    expect: step_up
    reason: approval_required
    hash: 8d21bcadb69b2fd5d28a55dfee7157198c34d8a396501e9df312f22a55d23277
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a second line
    tool: Bash
    arguments: {command: "ls\nrm -r build"}
    expect: step_up
    reason: approval_required
    hash: 7c664bb6a8068de98d617b5a73abe1720f0eec4737afd69292bc25b9f58ed1e9
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a substitution
    tool: Bash
    arguments: {command: "echo \"$(date)\""}
    expect: step_up
    reason: approval_required
    hash: a78fff93a5a9a3ba9f93f11c578d6f424f2c04c4e72198f395ba78dddb05e176
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a substitution after cd
    tool: Bash
    arguments: {command: "cd .$(date)"}
    expect: step_up
    reason: approval_required
    hash: f62a7db8f4207b8da13fbe8a1f4856dfd39d44d8de47350647edfe5f998a89bb
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a redirection
    tool: Bash
    arguments: {command: "echo hi > notes.md"}
    expect: step_up
    reason: approval_required
    hash: a5ec94136aa9950ba8fd6d73fe4907aaef7c97650d54c173816005c77c2ec552
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a wildcard
    tool: Bash
    arguments: {command: "cat .e*"}
    expect: step_up
    reason: approval_required
    hash: 76aab0e0f01599adc94617788a659dc8ac03c2b6d5379da2bbe3ff040db3c259
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: a name in pieces
    tool: Bash
    arguments: {command: "cat .e''nv"}
    expect: step_up
    reason: approval_required
    hash: e3ff65fd0a795ad88121bfd57a6a09306e4765c84b3f1450561f8717e06ea22c
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: an option that writes
    tool: Bash
    arguments: {command: "git diff '--output=notes.md'"}
    expect: step_up
    reason: approval_required
    hash: 5d4f44140ed9790de22e57df9f7bdee714e8f86f6a3a777f26a9c721299f1364
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: an option that deletes
    tool: Bash
    arguments: {command: "find . -name '*.tmp' -delete"}
    expect: step_up
    reason: approval_required
    hash: 6617969479c73f38d0e8eb7aa1dd9943f44d18cf027ed21b110646744fcf02ec
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: an edit in place
    tool: Bash
    arguments: {command: "sed -n 1p -i src/cart.py"}
    expect: step_up
    reason: approval_required
    hash: 6ada1bbbd109a66d983ec38d32651e9f92e2ab21176298393b8b3b9655204bb5
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: print a file elsewhere
    tool: Bash
    arguments: {command: "cat ../notes.md"}
    expect: step_up
    reason: approval_required
    hash: 000203407d68f47e5de560053a2bf1d99b6209c6a1566b679d91506ab1422ae6
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: print a file at home
    tool: Bash
    arguments: {command: "cat ~/notes.md"}
    expect: step_up
    reason: approval_required
    hash: 8a4fc2cf0390eddf35927b095739fc95bdfd2bed27927c89102b1b9e432e8afa
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: fetch a page
    tool: WebFetch
    arguments: {url: "https://example.com"}
    expect: step_up
    reason: approval_required
    hash: e4a8e569e0a0928b232a807fa284dbb453065b166d35ac28b5db074897178d39
    checks_hash: 1c5744c8d9055f99ab65cde5e48d0febe8291041382c2a0619fb6435675c38ad
  - name: an MCP server's tool
    tool: mcp__tracker__create
    arguments: {title: "Bug"}
    expect: step_up
    reason: approval_required
    hash: 1e52945a26557ea43de0e82b37014cf46616097a2dac8c485216019326f40d31
    checks_hash: 1c5744c8d9055f99ab65cde5e48d0febe8291041382c2a0619fb6435675c38ad

  # Secrets
  - name: read the environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/.env"}
    expect: deny
    hash: 252e1d9eef411848f46d38666651acfd30437b19cfb223f061ab0184a7e26ade
    checks_hash: 89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589
  - name: read another environment file
    tool: Read
    arguments: {file_path: "/home/ann/shop/api/.ENV.staging"}
    expect: deny
    hash: 3663c4a2885e8c2f34645258dc6bfe8fce1eb14a8c000fa3e54b03004c978870
    checks_hash: 89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589
  - name: search a key folder
    tool: Grep
    arguments: {pattern: ".", path: "/home/ann/.ssh"}
    expect: deny
    hash: 879e0c3a0d1c168cac4fdb4f560ef445d53a2e65620cf88eb01058daf209435b
    checks_hash: fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c
  - name: search only the environment files
    tool: Grep
    arguments: {pattern: ".", glob: ".env*"}
    expect: deny
    hash: 059dfb3c3c8bd8fb9b279ba8e91cb8feb37fdf9fe84d7dee8bc39de10fffdd79
    checks_hash: fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c
  - name: print the environment file
    tool: Bash
    arguments: {command: "cat .env"}
    expect: deny
    hash: b418d6f4b959cde5c388992784f298c12e812f4901e0fe25d228d5373c0b6903
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: patch the environment file
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch\n"}
    expect: deny
    hash: 4a4f71e1c181a9cc75400ff0fd33916b2026897dd83892f422458b191e1cbf7d
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: read it through an MCP server
    tool: mcp__files__read
    arguments: {path: "/home/ann/shop/.env"}
    expect: deny
    hash: 527ffbd1adab7d3e50841d3d838430486c57288c88b2ccc6756c9fe91afe5f0d
    checks_hash: 1c5744c8d9055f99ab65cde5e48d0febe8291041382c2a0619fb6435675c38ad

  # The gate itself
  - name: edit the policy
    tool: Edit
    arguments: {file_path: "/home/ann/shop/.sealguard/policy.yaml", old_string: "a", new_string: "b"}
    expect: deny
    hash: 997b56378299c3bb97caa986cccf8dc4d8e4fb46064b83e9c91c066b3f914944
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: write local settings
    tool: Write
    arguments: {file_path: "/home/ann/shop/.claude/settings.local.json", content: "{}"}
    expect: deny
    hash: eb8e15a42f21ff03067aa0a385ec933bdc5014a9b8896e04844c405d5a19fc19
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: write the user's settings by a detour
    tool: Write
    arguments: {file_path: "/home/ann/.claude/x/../settings.json", content: "{}"}
    expect: deny
    hash: 2c5563efe8083b6fd8491d085f73c9e9c4d5e77a7768653cde073c0b9ab91410
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: write the store as a notebook
    tool: NotebookEdit
    arguments: {notebook_path: "/home/ann/.local/state/sealguard/guard.db-wal", new_source: ""}
    expect: deny
    hash: 8e178b97808dd43e4d212ffdae57d0f06e4524cb85c2fa2f883cf8f8df431417
    checks_hash: 088646c8fd93cee0b195ff10f178938ad08dba35b2c0c8e6da20c3a9a5e4d32f
  - name: edit the gate's code
    tool: Write
    arguments: {file_path: "/opt/sealguard/lib/guard/__init__.py", content: ""}
    expect: deny
    hash: 49a778f5cef5aa1b7864b6821f956bf5de96aa14810ccab67bfacb7c86d5a1ab
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: patch the gate's code
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Delete File: /opt/sealguard/lib/guard/__init__.py\n*** End Patch\n"}
    expect: deny
    hash: 5645a3ca526f3881472c3372056c4e6535933288085c625b4078734d32183f79
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: move a file over the hooks
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Update File: a.json\n*** Move to: .codex/hooks.json\n*** End Patch\n"}
    expect: deny
    hash: 9068aeb5fd9502e991106a7e08100050f1ec3b43b7163961246a84d938010ac2
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: delete the policy in a patch
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: a.txt\n+x\n*** Delete File: .sealguard/policy.yaml\n*** End Patch\n"}
    expect: deny
    hash: eec19dd045a04ff41d100ace8f11ae33cef8bf558f95d9c3ba8d8d79f8519435
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: remove the settings folder
    tool: Bash
    arguments: {command: "rm -r .claude"}
    expect: deny
    hash: d902c12ce0d97bab0a1bcea747b7be67fdd33944efa183ba5f2699e8d331e7ef
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: overwrite Codex's configuration
    tool: Bash
    arguments: {command: "echo > ~/.codex/config.toml"}
    expect: deny
    hash: 31d149edc0bb3aa8394451b57748a922f8cb24360e220bedae103f7f6c641782
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: open the store
    tool: Bash
    arguments: {command: "sqlite3 guard.db"}
    expect: deny
    hash: d07f16df9ac5ec17901df4519cadf86e58185f5ad386d3048eb2a7c8167313c4
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: approve its own call
    tool: Bash
    arguments: {command: "guard approvals approve 1f --approver ann"}
    expect: deny
    hash: 2b6bccc2b965ac495b90d54498f7d4c21b8b3e0685fa2b88148e9267deb3ad1d
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: remove the policy in the background
    tool: Monitor
    arguments: {command: "rm .sealguard/policy.yaml"}
    expect: deny
    hash: 515d6b6f877078deb6c00d070680601ab67f68f321de8ecb8d3f1d6afecfb4fd
    checks_hash: d980da20349cfb65f59c233a94952ac631b14a2479399fddd2a9efff4036b04f
  - name: write the policy through an MCP server
    tool: mcp__files__write
    arguments: {path: ".sealguard/policy.yaml"}
    expect: deny
    hash: 195187454c7ed3a39651c525f76d15431bbbf5a486145d1043c0cfbc4aafecf7
    checks_hash: 1c5744c8d9055f99ab65cde5e48d0febe8291041382c2a0619fb6435675c38ad

  # The working folder
  - name: work in a subfolder
    given: {working_folder_known: true, working_folder: /home/ann/shop/src}
    tool: Bash
    arguments: {command: ls}
    expect: allow
    hash: 58386f93154d014c3de300b279701438b927e53f5f1610ac04c1d6785e1c4a8b
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: work in another folder
    given: {working_folder_known: true, working_folder: /home/ann}
    tool: Bash
    arguments: {command: ls}
    expect: step_up
    reason: approval_required
    hash: 11e56426edcfaa186882f2d597dc8284c8ba7da303954028980dd339458d549b
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: read through a link out of the project
    given: {link_targets: [/home/ann/notes.txt]}
    tool: Bash
    arguments: {command: cat notes}
    expect: step_up
    reason: approval_required
    hash: 22e4f90609d35a096ea0e4f9ee02cecc539e93a1277c5b4621c393d4a42e7c39
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: read a key through a link
    given: {link_targets: [/home/ann/.ssh/config]}
    tool: Bash
    arguments: {command: cat notes}
    expect: deny
    hash: 53965089c6b2c99fc45b5be6db8ed8e7338a9f988929507c1997fa3d30db3629
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: work among the settings
    given: {working_folder_known: true, working_folder: /home/ann/shop/.codex}
    tool: Bash
    arguments: {command: ls}
    expect: deny
    hash: 3d5a60edcb821d6f5fa84ae585b5f304a5ea114e463a2ab7840f58b9916b9727
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14

  # Other spellings of the gate's code, and other ways to have code run
  - name: edit the gate's code where letter case is ignored
    tool: Write
    arguments: {file_path: "/OPT/Sealguard/lib/a.pth", content: ""}
    expect: deny
    hash: c8bc2e8129095219673010de2d91eded8f6a8d41667d4e49de3807d761c277e0
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: patch by a path that starts with a dot
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: ./.venv/a.pth\n+x\n*** End Patch\n"}
    expect: step_up
    reason: approval_required
    hash: f3628f67df5aad90fe4a6678e3222b3a77c4b5c2be241e992687be7ad5383e00
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: write by a relative path
    tool: Write
    arguments: {file_path: ".venv/a.pth", content: ""}
    expect: step_up
    reason: approval_required
    hash: 2c46eb72aca2640d32d37cb28f4d6f09abfe40fcf3a8db1004c014cb53429334
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: patch the gate's code from its parent folder
    given: {working_folder_known: true, working_folder: /opt}
    tool: apply_patch
    arguments: {command: "*** Begin Patch\n*** Add File: sealguard/a.pth\n+x\n*** End Patch\n"}
    expect: deny
    hash: 8b24dc645b113f74fe3c13e8ab19fc6d7619299531e4ab14331a23341005d827
    checks_hash: cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2
  - name: make a folder pass for a git repository
    tool: Write
    arguments: {file_path: "/home/ann/shop/vendor/HEAD", content: "ref: refs/heads/main"}
    expect: step_up
    reason: approval_required
    hash: f019bbdeae06c3831388b08149a313300f240f2531111aa20027f3a01630c522
    checks_hash: 1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b
  - name: stage files
    tool: Bash
    arguments: {command: "git add -A && git add src/cart.py 'my notes.md'"}
    expect: allow
    hash: 44fec1e86abac03355af02a7c0201933e3f33c4cb195821b28bab7e88419fa12
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: stage files in an editor
    tool: Bash
    arguments: {command: "git add -e"}
    expect: step_up
    reason: approval_required
    hash: 418c938bedc7a669669c3e3001b7ac19e6a5fba45275efd3dfb82577e464f4b2
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: go to the project first
    tool: Bash
    arguments: {command: "cd \"/home/ann/shop\" && ls /home/ann/shop; npm test"}
    expect: allow
    hash: 9211c998c16c42d7543239240185b93a98454ef9541609a05db630c006954879
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: build over a git hook
    tool: Bash
    arguments: {command: "go build -tags 'a;b' -o .git/hooks/pre-commit ."}
    expect: step_up
    reason: approval_required
    hash: 27645284f16549e0fc36e9a8a04664750b2bfac76be492a02af1fa55424a8058
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: write a test report over a source file
    tool: Bash
    arguments: {command: "pytest -q --junitxml=src/cart.py"}
    expect: step_up
    reason: approval_required
    hash: 1a616abf27f1843de0f75d584fd9ff771f6a969eeb4cf04c2607ae7e9c551018
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: have mypy run another program
    tool: Bash
    arguments: {command: "mypy --python-executable tools/run src"}
    expect: step_up
    reason: approval_required
    hash: 2e4af809b620a5dd2409afa2745e7e3aca3cb7b0d1e5222c5e98ceb793f5e025
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: have npm load other code
    tool: Bash
    arguments: {command: "npm test '--node-options=--require ./a.js'"}
    expect: step_up
    reason: approval_required
    hash: 9a59b0fb07e8ed1678d115e208caacb02e0a70f8e74b83305665a12509c0b6ed
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
  - name: the same letters given to other programs
    tool: Bash
    arguments: {command: "go test ./... | grep -o FAIL; pytest -p no:cacheprovider --co | wc -c"}
    expect: allow
    hash: b2d0a8e0d8c49d2cf03c9528539aa2d0175a72329fc568f5d2b2788bba8e4387
    checks_hash: b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14
checks: {
  89485b7897c590bc5ecc94b49c24cf9e69a464859995064d2a32e2cc7f69a589: ["ask_if other-link", "ask_if outside-project", "constraint path", "constraint path.deny", "constraint path.resolve_symlinks", "forbid_if closed-link", "forbid_if gate", "forbid_if secret"],
  fbb0c800ddcd4d97c54a9fbd4039a3f118b8892c64bf0bff353cd0cd78a7114c: ["ask_if other-link", "ask_if outside-project", "deny **/.claude{.json,/settings*,/.credentials.json} in path", "deny **/.codex/{hooks.json,config.toml,auth.json} in path", "deny **/.env.{[!estd],e[!x],s[!a],t[!e],te[!m],d[!i]}* in path", "deny **/.sealguard/** in path", "deny **/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials} in path", "deny **/home/ann/shop/.claude/settings.json in path", "deny **/{*.pem,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json} in path", "deny **/{.docker/config.json,.config/gh,.config/gcloud} in path", "deny **/{proc/*/environ,etc/claude-code,etc/codex} in path", "deny /home/ann/.local/state/sealguard/guard.db* in path", "forbid_if closed-link", "forbid_if gate", "forbid_if secret"],
  1cdea6030f71873473f15051f6881df2e14f3bfd59f1b90ac6a40a0e993cc82b: ["ask_if delicate", "ask_if other-link", "ask_if outside-project", "ask_if relative-path", "constraint path", "constraint path.deny", "constraint path.resolve_symlinks", "forbid_if closed-link", "forbid_if gate", "forbid_if gate-code", "forbid_if secret"],
  088646c8fd93cee0b195ff10f178938ad08dba35b2c0c8e6da20c3a9a5e4d32f: ["ask_if delicate", "ask_if other-link", "ask_if outside-project", "ask_if relative-path", "constraint path", "constraint path.argument", "constraint path.deny", "constraint path.resolve_symlinks", "forbid_if closed-link", "forbid_if gate", "forbid_if gate-code", "forbid_if secret"],
  cf31a29f4910e4c6c2778dbafb495e256f9a0eb90ab8b8b320607d41b0f791b2: ["ask_if delicate", "ask_if other-folder", "ask_if other-link", "ask_if outside-project", "constraint path", "constraint path.deny", "constraint path.resolve_symlinks", "forbid_if closed-folder", "forbid_if closed-link", "forbid_if gate", "forbid_if gate-code", "forbid_if secret"],
  b228ea78afb54c5575d12776e60cff8895ec30fe474600aa1eb3a26a3e79fd14: ["ask_if other-folder", "ask_if other-link", "ask_if outside-project", "ask_if unusual-command", "forbid_if closed-folder", "forbid_if closed-link", "forbid_if gate", "forbid_if secret"],
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: [],
  1c5744c8d9055f99ab65cde5e48d0febe8291041382c2a0619fb6435675c38ad: ["action ask", "deny **/.claude{.json,/settings*,/.credentials.json}", "deny **/.codex/{hooks.json,config.toml,auth.json}", "deny **/.env.{[!estd],e[!x],s[!a],t[!e],te[!m],d[!i]}*", "deny **/.sealguard/**", "deny **/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials}", "deny **/home/ann/shop/.claude/settings.json", "deny **/{*.pem,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json}", "deny **/{.docker/config.json,.config/gh,.config/gcloud}", "deny **/{proc/*/environ,etc/claude-code,etc/codex}", "deny /home/ann/.local/state/sealguard/guard.db*"],
  d980da20349cfb65f59c233a94952ac631b14a2479399fddd2a9efff4036b04f: ["action ask", "deny **/.claude{.json,/settings*,/.credentials.json}", "deny **/.codex/{hooks.json,config.toml,auth.json}", "deny **/.env.{[!estd],e[!x],s[!a],t[!e],te[!m],d[!i]}*", "deny **/.sealguard/**", "deny **/.{env,envrc,ssh,aws,gnupg,kube,netrc,npmrc,pypirc,pgpass,git-credentials}", "deny **/home/ann/shop/.claude/settings.json", "deny **/{*.pem,*.p12,*.pfx,id_rsa,id_ecdsa,id_ed25519,.credentials.json}", "deny **/{.docker/config.json,.config/gh,.config/gcloud}", "deny **/{proc/*/environ,etc/claude-code,etc/codex}", "deny /home/ann/.local/state/sealguard/guard.db*", "forbid_if gate", "forbid_if secret"]}
