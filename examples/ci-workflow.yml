# A GitHub Actions workflow that runs a suite every night. Copy it to .github/workflows/.
# The runner needs no GPU. It needs trtq installed, and must reach the fleet's Redis, database and
# artifact store, which also keep the baselines from night to night.
name: TensorRT nightly

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: trtq-nightly

jobs:
  suite:
    runs-on: self-hosted
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true

      # Exit 3 is a regression. Exit 4 is a cell that could not be judged, as on the first night.
      - name: Run the suite
        run: trtq suite run nightly.toml --max-wait 5h --markdown report.md --junit report.xml
        env:
          TRTQ_BROKER_URL: ${{ secrets.TRTQ_BROKER_URL }}
          TRTQ_DATABASE_URL: ${{ secrets.TRTQ_DATABASE_URL }}
          TRTQ_ARTIFACTS_URL: ${{ secrets.TRTQ_ARTIFACTS_URL }}
          TRTQ_WEBHOOK_URL: ${{ secrets.TRTQ_WEBHOOK_URL }}

      - name: Show the table on the run's page
        if: always() && hashFiles('report.md') != ''
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: trtq-nightly
          path: report.*
