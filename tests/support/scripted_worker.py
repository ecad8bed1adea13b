"""A worker that speaks to the hub as `workers/agent.py` does, and obeys the event in place of asking a model.

It needs neither the Agent SDK nor a sandbox. Each line of an event that starts with one of these words is a step:

    run: COMMAND    runs a shell command in the task's folder
    check:          runs the project's check
    ask: COMMAND    asks for permission, and runs the command if that is given
    tool: NAME JSON calls one of channelkit's tools, and records the result
    wait: PATH      goes on once that file exists, or the turn is interrupted
    hang:           stops answering, even to an interruption
    say: TEXT       sets the final text, in which a backslash and an n stand for a line break

Any steps in the file ~/steps follow those of each event. It appends what it gets, as lines of JSON, to
`heard.jsonl` in the task's config folder.
"""

import asyncio
import json
import os
import sys
import uuid
from pathlib import Path

from channelkit.workers.hub_link import HubLink

COMMAND = sys.executable, "-P", __file__
STEPS = "run", "check", "ask", "tool", "wait", "hang", "say"
COST_USD = 0.01


def more_steps():
    file = Path.home() / "steps"
    return file.read_text() if file.exists() else ""


class ScriptedWorker:
    def __init__(self, link, job):
        self.link, self.job = link, job
        self.answers = asyncio.Queue()
        self.interrupted = False
        self.cost_usd = 0
        self.folder = Path(os.environ["CLAUDE_CONFIG_DIR"])
        self.conversation = job["conversation"] or str(uuid.uuid4())

    def record(self, **facts):
        with (self.folder / "heard.jsonl").open("a") as file:
            print(json.dumps({"conversation": self.conversation, "model": self.job["model"], **facts}), file=file)

    async def obey(self, orders):
        while line := await orders.readline():
            order = json.loads(line)
            if "answer" in order:
                self.answers.put_nowait(order["answer"])
            else:
                self.interrupted = True

    async def ask(self, question, **facts):
        print(json.dumps({"asks": question, **facts}), flush=True)
        return await self.answers.get()

    async def shell(self, command):
        env = os.environ | {"PATH": os.defpath}
        child = await asyncio.create_subprocess_shell(command, cwd=self.job["folder"], env=env, stdin=-3, stdout=-3)
        return not await child.wait()

    async def take_prompt(self, first=()):
        await asyncio.sleep(0.05)
        prompt = "\n".join([*first, *(self.link.tags.get_nowait() for _ in range(self.link.tags.qsize()))])
        await self.link.hook("UserPromptSubmit", prompt=prompt)
        self.record(prompt=prompt)
        return prompt

    async def work(self):
        while True:
            prompt = await self.take_prompt([await self.link.tags.get()])
            (self.folder / "projects/p").mkdir(parents=True, exist_ok=True)
            (self.folder / f"projects/p/{self.conversation}.jsonl").touch()
            print(json.dumps({"conversation": self.conversation}), flush=True)
            self.cost_usd += COST_USD
            await self.ask("cost", usd=self.cost_usd)
            self.interrupted = False
            text = "Done."
            for word, _, argument in (line.partition(":") for line in f"{prompt}\n{more_steps()}".splitlines()):
                if word == "say":
                    text = argument.strip().replace("\\n", "\n")
                elif word in STEPS and not self.interrupted:
                    await self.step(word, argument.strip())
            if self.interrupted:
                await self.link.hook("PreToolUse", tool_name="")
                continue
            answer = await self.ask("turn_ends", text=text, earlier_text="", may_ask=True)
            if answer["wants_the_check"]:
                self.record(asked_for_the_check=True)
                answer = await self.ask("turn_ends", text="", earlier_text=text, may_ask=False)
            await self.link.hook("Stop", last_assistant_message=answer["text"])

    async def step(self, word, argument):
        call = {"tool_name": "Bash", "tool_input": {"command": argument}}
        if word == "hang":
            await asyncio.Event().wait()
        await self.link.hook("PreToolUse", **call)
        if word == "run":
            await self.shell(argument)
        elif word == "check":
            await self.ask("check_begins", use="1")
            await self.ask("check_ends", use="1", passed=await self.shell(self.job["check"]))
        elif word == "ask":
            decided = await self.link.decision("Bash", call["tool_input"], []) or {}
            self.record(decision=decided.get("behavior", "nobody decided"))
            if decided.get("behavior") == "allow":
                await self.shell(argument)
            else:
                return  # A call that is denied gets no further hook.
        elif word == "tool":
            name, _, arguments = argument.partition(" ")
            self.record(result=(await self.link.call(name, json.loads(arguments)))["content"][0]["text"])
        while word == "wait" and not (self.interrupted or await asyncio.to_thread(os.path.exists, argument)):
            if not self.link.tags.empty():
                await self.take_prompt()
                await self.link.hook("PostToolBatch")
            await asyncio.sleep(0.02)
        await self.link.hook("PostToolUse", **call)


async def main():
    orders = asyncio.StreamReader(limit=2**22)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    job = json.loads(await orders.readline())
    link = await HubLink.on(job["socket"])
    worker = ScriptedWorker(link, job)
    duties = [asyncio.create_task(link.read()), asyncio.create_task(worker.obey(orders))]
    await link.initialize()
    worker.record(job=job)
    done, _ = await asyncio.wait([*duties, asyncio.create_task(worker.work())], return_when=asyncio.FIRST_COMPLETED)
    for duty in done:
        duty.result()


if __name__ == "__main__":
    asyncio.run(main())
