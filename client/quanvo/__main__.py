from quanvo.cli import app

app(prog_name="quanvo")
