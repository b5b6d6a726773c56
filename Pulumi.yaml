name: rayform
description: Ray clusters that are verified before a deploy counts as done
runtime:
  name: python
  options:
    virtualenv: .venv
main: infra
stackConfigDir: stacks
# State is kept in ./.pulumi. For shared state, change this URL or set PULUMI_BACKEND_URL.
backend:
  url: file://.
