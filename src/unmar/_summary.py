"""How results print in a terminal and in a notebook."""

import html


class Summarised:
    """Gives a result a readable `repr` and a notebook table, from one list of facts."""

    def _facts(self) -> dict[str, object]:
        raise NotImplementedError

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(map(len, facts))
        lines = (f"  {name:<{width}}  {value}" for name, value in facts.items())
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {left}>{html.escape(name)}</th><td {left}>{html.escape(str(value))}</td></tr>"
            for name, value in self._facts().items()
        )
        return f"<table><caption {left}>{type(self).__name__}</caption>{rows}</table>"
