name: search
runtime:
  name: python
  options:
    virtualenv: .venv
