"""Numbers the methods paragraph's references in the order of their first mention."""

from dataclasses import dataclass, field


@dataclass
class References:
    """The works cited so far."""

    works: list[str] = field(default_factory=list)

    def cite(self, text: str, *works: str | None) -> str:
        """Return a phrase or sentence with the numbers of these works at its end."""
        given = [work for work in works if work]
        self.works += [work for work in dict.fromkeys(given) if work not in self.works]
        if not given:
            return text
        numbers = ", ".join(map(str, sorted({self.works.index(work) + 1 for work in given})))
        return f"{text.removesuffix('.')} [{numbers}]{'.' * text.endswith('.')}"
