# A GitHub Actions job: copy it to .github/workflows/. Commit these two files beside it first:
#   turntap gate FIRST --save-reference evals/reference.json
#   turntap gate SECOND --reference FIRST --suggest > evals/gate.toml
name: tool calls

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: self-hosted # one that has turntap, and reaches the server under test
    env:
      TURNTAP_DB: gate-${{ github.run_id }}-${{ github.run_attempt }}.db
      GATE: candidate --reference evals/reference.json --manifest evals/gate.toml
    steps:
      - uses: actions/checkout@v4

      - name: Run the suite
        run: turntap bench starter --to ollama --model qwen3:8b --as candidate

      - name: Gate
        run: turntap gate $GATE

      # The gate exits 1 in every format. The step above has already decided the job.
      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          turntap gate $GATE --format markdown >> "$GITHUB_STEP_SUMMARY" || test $? = 1
          turntap gate $GATE --format junit > gate.xml || test $? = 1

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate.xml
