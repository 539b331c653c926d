name: ci
on: [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "${WHEEL:?set the repository variable RECAP_WHEEL to the address of a wheel of recap}"
        env:
          WHEEL: ${{ vars.RECAP_WHEEL }}
      - run: {{setup}}
      - run: recap plugin check .
      - run: {{test}}
      - run: recap eval conversations {{gate}}
