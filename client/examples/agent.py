"""An agent's tool loop. The tools work in one session, so files and variables last from call to call."""

from collections.abc import Generator
from dataclasses import dataclass

import sandq

SALES = "region,amount\nnorth,40\nsouth,25\nnorth,2\n"


@dataclass
class ToolCall:
    tool: str
    text: str


def scripted_model() -> Generator[ToolCall, str, str]:
    """Stands in for a model: it yields tool calls, is sent what they gave, and returns its answer."""
    listing = yield ToolCall("shell", "ls")
    yield ToolCall("python", f"import csv\nrows = list(csv.DictReader(open({listing.strip()!r})))")
    total = yield ToolCall("python", "sum(row['amount'] for row in rows)")
    if total.startswith("TypeError"):
        total = yield ToolCall("python", "sum(int(row['amount']) for row in rows)")
    return f"Sales come to {total}."


def use_tool(session: sandq.Session, call: ToolCall) -> str:
    """Whatever the code does wrong goes back to the model as text."""
    limits: sandq.Limits = {"timeout_ms": 20_000, "output_bytes": 4096}
    if call.tool == "python":
        result = session.run(call.text, "python", context="agent", limits=limits)
    else:
        result = session.exec(call.text, limits=limits)
    if result.exception:
        return f"{result.exception.type}: {result.exception.message}"
    ending = "" if result.ok else f"[{result.status}]"
    return result.stdout + result.stderr + (result.value or "") + ending


def main() -> None:
    model = scripted_model()
    with sandq.Client() as client, client.session(files={"sales.csv": SALES}) as session:
        try:
            call = next(model)
            while True:
                observation = use_tool(session, call)
                print(f"{call.tool}: {call.text!r} -> {observation!r}")
                call = model.send(observation)
        except StopIteration as end:
            print(end.value)


if __name__ == "__main__":
    main()
