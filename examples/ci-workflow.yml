# A GitHub Actions workflow that runs a suite every night, and gates pull requests on it.
# Copy it to .github/workflows/.
# The runner needs no GPU. It needs trtq installed, and must reach `trtq serve`. Give the repository
# the variable TRTQ_SERVER_URL, and as the secret TRTQ_TOKEN what this prints:
#   trtq token add nightly-ci --role submit
name: TensorRT nightly

on:
  schedule:
    - cron: "0 2 * * *"
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: trtq-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  suite:
    # A fork gets no secrets, and its code should not reach your runner.
    if: github.event_name != 'pull_request' || !github.event.pull_request.head.repo.fork
    runs-on: self-hosted
    timeout-minutes: 330
    env:
      TRTQ_SERVER_URL: ${{ vars.TRTQ_SERVER_URL }}
      TRTQ_TOKEN: ${{ secrets.TRTQ_TOKEN }}
    steps:
      # With no address, trtq would run the suite on the runner itself, against no baselines.
      - name: Check the settings
        run: ': "${TRTQ_SERVER_URL:?set this variable}" "${TRTQ_TOKEN:?set this secret}"'

      - uses: actions/checkout@v4
        with:
          lfs: true

      # Exit 3 is a regression. Exit 4 is a cell that could not be judged, as on the first night.
      - name: Run the suite
        if: github.event_name != 'pull_request'
        run: >
          trtq suite run nightly.toml --commit "$GITHUB_SHA"
          --max-wait 5h --markdown report.md --junit report.xml
        env:
          TRTQ_WEBHOOK_URL: ${{ secrets.TRTQ_WEBHOOK_URL }}
          TRTQ_WEBHOOK_ON: regression

      # A trial is judged against the nightly baselines, and by their rules if it loosens its own.
      # It changes neither them nor the history. A time that a noisy host leaves inconclusive does
      # not fail it, but a wrong output or a failed job does.
      - name: Judge the pull request
        if: github.event_name == 'pull_request'
        run: >
          trtq suite run nightly.toml --trial --fail-on regression --priority 5
          --commit ${{ github.event.pull_request.head.sha }} --tag pr=${{ github.event.number }}
          --max-wait 1h --markdown report.md --junit report.xml

      - name: Show the table on the run's page
        if: always() && hashFiles('report.md') != ''
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: trtq-nightly
          path: report.*
