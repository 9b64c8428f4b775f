"""An asyncio pipeline: generating, running and scoring overlap, and none runs far ahead of the next."""

import asyncio
from collections.abc import AsyncIterator

import sandq


async def generate(number: int) -> str:
    """Stands in for a call to a model, which is wrong one time in five."""
    await asyncio.sleep(0.01)
    return f"print({number} {'+' if number % 5 == 0 else '*'} {number})"


async def jobs() -> AsyncIterator[sandq.Job]:
    for number in range(1, 21):
        yield {"code": await generate(number), "meta": {"expected": f"{number**2}\n"}}


async def main() -> None:
    rewards = []
    async with sandq.AsyncClient() as client:
        async for result in client.map(jobs(), ordered=False, window=8):
            rewards.append(result.ok and result.stdout == result.meta["expected"])
    print(f"{sum(rewards)} of {len(rewards)} right")


if __name__ == "__main__":
    asyncio.run(main())
