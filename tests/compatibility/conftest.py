# A release's cases are run by test_releases.py, with the upgrade steps that they need.
collect_ignore_glob = ["*/cases.yaml"]
