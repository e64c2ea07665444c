from extender.cli.main import app

app(prog_name="tabu-extender")
