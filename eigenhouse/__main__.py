from eigenhouse.cli.main import run_program

raise SystemExit(run_program())
