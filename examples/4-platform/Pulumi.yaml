name: platform
runtime:
  name: python
  options:
    virtualenv: .venv
