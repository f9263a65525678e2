"""Record additions to the public interface. It refuses to record a break."""

from tests.interface import record
from tests.interface.survey import survey

if found := record.write(survey()):
    raise SystemExit(
        "\n".join([f"{record.FILE} is unchanged, because programs would break:", *found])
    )
