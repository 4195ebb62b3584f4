# A GitHub Actions job that builds a pull request's Modelfile, serves it, and gates it against the base branch.
# Copy it to .github/workflows/. First commit these two files to the base branch, from two runs of today's model:
#   turntap gate FIRST --save-reference evals/reference.json
#   turntap gate SECOND --reference FIRST --suggest > evals/gate.toml
# For another stack, change the step "Start what the change built" and the flags of `turntap bench`.
name: tool calls

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: self-hosted # with turntap, ollama, git and curl. Do not let pull requests from forks use it.
    timeout-minutes: 60
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      OLLAMA_HOST: 127.0.0.1:11599 # a port that only this job uses
      TURNTAP_DB: gate-results/turntap.db
      GATE: candidate --reference gate-results/reference.json --manifest gate-results/gate.toml
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0

      # Not from the pull request, which could otherwise pass by editing them.
      - name: Take the reference and the budgets from the base branch
        run: |
          mkdir gate-results # fails if the change brings one, whose runs would be resumed
          git show "$BASE:evals/reference.json" > gate-results/reference.json
          git show "$BASE:evals/gate.toml" > gate-results/gate.toml

      - name: Start what the change built
        run: |
          answers() { curl --silent --max-time 5 --noproxy '*' --output /dev/null "http://$OLLAMA_HOST/api/version"; }
          if answers; then
            echo "Another server is on $OLLAMA_HOST. Stop it, or change OLLAMA_HOST." >&2
            exit 1
          fi
          ollama serve > gate-results/server.log 2>&1 &
          server=$!
          echo "SERVER_PID=$server" >> "$GITHUB_ENV"
          for _ in $(seq 300); do
            answers && break
            kill -0 "$server" || { cat gate-results/server.log; exit 1; }
            sleep 0.2
          done
          ollama create candidate -f Modelfile

      - name: Run the suite
        id: suite
        run: turntap bench starter --to "http://$OLLAMA_HOST" --model candidate --as candidate

      - name: Gate
        run: turntap gate $GATE

      # The gate exits 1 in every format. The step above has already decided the job.
      - name: Write the reports
        if: ${{ !cancelled() && steps.suite.outcome == 'success' }}
        run: |
          turntap gate $GATE --format markdown >> "$GITHUB_STEP_SUMMARY" || test $? = 1
          turntap gate $GATE --format junit > gate-results/gate.xml || test $? = 1

      - name: Stop the server
        if: ${{ always() }}
        run: test -z "$SERVER_PID" || kill "$SERVER_PID" || true

      # With the database, `turntap diagnose candidate --db turntap.db` explains a failure on your own machine.
      - name: Upload the database and the reports
        uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate-results/
