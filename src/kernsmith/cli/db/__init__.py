"""kernsmith db."""

from ..options import new_app
from . import exporting, importing, lookup, reports

HELP = "Import, export and inspect tuning results."

app = new_app()
app.command("import")(importing.import_)
for command in (exporting.export, reports.show, lookup.lookup, reports.defaults):
    app.command()(command)
