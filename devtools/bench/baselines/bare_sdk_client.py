"""The Agent SDK's client with its default options, in the current folder. It prints when its imports were done."""

import asyncio
import time

import claude_agent_sdk as sdk


async def main() -> None:
    async with sdk.ClaudeSDKClient() as client:
        await client.query("The build failed")
        async for _ in client.receive_response():
            pass


print(time.monotonic(), flush=True)
asyncio.run(main())
