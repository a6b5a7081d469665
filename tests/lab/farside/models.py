"""Stand-ins for the model APIs of Claude Code, Codex and Gemini CLI.

Told "Please run: COMMAND", a stand-in calls the agent's shell tool, and logs {"command": COMMAND,
"key": KEY}. When the result comes back, it logs that again with a "result", which is all the text
that followed the call, and answers "Finished: COMMAND". Any other request, such as for a title, gets
a filler.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

import sockets

Json = dict[str, Any]

INSTRUCTION = re.compile(r"^Please run: (.+)$", re.MULTILINE)
FILLER = "A task"


@dataclass(frozen=True)
class Call:
    command: str


@dataclass(frozen=True)
class Api:
    path: str  # How the path of a request ends.
    conversation: str  # The member of a request that lists the turns.
    shell_tool: str  # A pattern for a string of a request that offers the shell.
    call_marker: str  # A key or a string that only the model's tool call has.
    stream: Callable[[str | Call], Iterator[Json]]


def anthropic(turn: str | Call) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    block: Json = {"type": "text", "text": ""}
    if isinstance(turn, Call):
        block = {"type": "tool_use", "id": new_id("toolu"), "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": turn.command})}
    else:
        delta = {"type": "text_delta", "text": turn}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "stand-in"}
    reason = "tool_use" if isinstance(turn, Call) else "end_turn"
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def openai(turn: str | Call) -> Iterator[Json]:
    response = {"id": new_id("resp")}
    item: Json
    if isinstance(turn, Call):
        # Codex offers its default model the shell only as a function in a script.
        script = f"text(await tools.exec_command({json.dumps({'cmd': turn.command})}))"
        item = {"type": "custom_tool_call", "call_id": new_id("call"), "name": "exec"}
        item["input"] = script
    else:
        item = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": turn}]
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def gemini(turn: str | Call) -> Iterator[Json]:
    part: Json = {"text": turn}
    if isinstance(turn, Call):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": turn.command}}}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


APIS = {
    "api.anthropic.com": Api("/v1/messages", "messages", "^Bash$", "tool_use", anthropic),
    "api.openai.com": Api("/v1/responses", "input", "# `exec_command`", "custom_tool_call", openai),
    "generativelanguage.googleapis.com": Api(
        ":streamGenerateContent", "contents", "^run_shell_command$", "functionCall", gemini
    ),
}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def find(host: str, path: str) -> Api | None:
    api = APIS.get(host)
    return api if api and path.endswith(api.path) else None


def strings(value: object) -> Iterator[str]:
    """Every key and every string in a JSON value, in order. This reads all three formats."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, member in value.items():
            yield key
            yield from strings(member)
    elif isinstance(value, list):
        for member in value:
            yield from strings(member)


def next_turn(api: Api, request: Json, key: str, log: Path) -> str | Call:
    command = None
    result: list[str] | None = None
    for item in request[api.conversation]:
        texts = list(strings(item))
        if api.call_marker in texts:
            result = []
        elif instruction := INSTRUCTION.search("\n".join(texts)):
            command, result = instruction[1], None
        elif result is not None:
            result += texts
    if command is None or not any(re.search(api.shell_tool, text) for text in strings(request)):
        return FILLER
    if result is None:
        sockets.append_line(log, json.dumps({"command": command, "key": key}))
        return Call(command)
    record = {"command": command, "key": key, "result": "\n".join(result)}
    sockets.append_line(log, json.dumps(record))
    return f"Finished: {command}"


def answer(api: Api, headers: Message, body: bytes, log: Path) -> bytes:
    """The server-sent events that answer a request."""
    key = headers["x-api-key"] or headers["x-goog-api-key"] or headers.get("Authorization", "")
    text = ""
    for event in api.stream(next_turn(api, json.loads(body), key.removeprefix("Bearer "), log)):
        if "type" in event:
            text += f"event: {event['type']}\n"
        text += f"data: {json.dumps(event)}\n\n"
    return text.encode()
