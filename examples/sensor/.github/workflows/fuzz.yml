# Copy this into a repository that has a cargo-fuzz `fuzz` folder at its root.
name: fuzz
on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      SECONDS_EACH: ${{ github.event_name == 'schedule' && 600 || 30 }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: fuzz/corpus
          key: corpus-${{ github.run_id }}
          restore-keys: corpus-
      - run: rustup update stable && cargo install cargo-fuzz --locked
      - run: |
          for target in $(cargo fuzz list); do
            cargo fuzz run --sanitizer none "$target" -- -max_total_time="$SECONDS_EACH" -timeout=20
          done
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failing-inputs
          path: fuzz/artifacts
