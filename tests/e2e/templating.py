"""Rendering a template with our engine and with Jinja2 as transformers sets it up, and chats to render."""

import json
import os
from copy import deepcopy
from pathlib import Path

from harness import probe, trained_folder

DEFAULTS = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "documents": None}


def ours(jobs, defaults=DEFAULTS):
    """The probe's answers to pairs of a template and a request."""
    lines = (
        json.dumps({"template": text, "request": request, "defaults": defaults}) for text, request in jobs
    )
    output = probe("template", stdin="\n".join(lines) + "\n").stdout
    return [json.loads(line) for line in output.split("\n")[:-1]]


def jinja2(template, request):
    """The text, or None for an error. The request is copied because Jinja2's indent can change a list."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    try:
        return _compile_jinja_template(template).render(**deepcopy(DEFAULTS | request))
    except Exception:
        return None


def disagreements(jobs):
    """The jobs on which the two differ, and how many of all the jobs Jinja2 renders."""
    found, rendered = [], 0
    for job, answer in zip(jobs, ours(jobs), strict=True):
        expected = jinja2(*job)
        rendered += expected is not None
        if answer.get("text") != expected and "strftime_now" in job[0]:  # the clock may have moved on
            answer, expected = ours([job])[0], jinja2(*job)
        if answer.get("text") != expected:
            found.append({"template": job[0][:200], "ours": answer.get("text", answer), "jinja2": expected})
    return found, rendered


def real_templates():
    """The trained model's template, and those in the folder that SLUICE_TEMPLATES names, if it is set."""
    templates = {
        "trained": json.loads((trained_folder() / "tokenizer_config.json").read_text())["chat_template"]
    }
    if folder := os.environ.get("SLUICE_TEMPLATES"):
        further = {path.stem: path.read_bytes().decode() for path in sorted(Path(folder).glob("*.jinja"))}
        assert further, f"{folder} holds no .jinja file"
        templates.update(further)
    return templates


def grown(start, step, times):
    """A template that applies `step` to ns.x again and again."""
    loop = f"{{% for _ in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={start}) %}}{loop}"


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def conversations(suffix=""):
    """Requests by name. `suffix` ends every free text in them."""

    def say(role, text, **more):
        return {"role": role, "content": text + suffix, **more}

    def calling(*calls, encode=lambda arguments: arguments, **more):
        made = [
            {
                "id": f"call0000{n}",
                "type": "function",
                "function": {"name": name, "arguments": encode(arguments)},
            }
            for n, (name, arguments) in enumerate(calls)
        ]
        return {"role": "assistant", "content": "", "tool_calls": made, **more}

    weather = {
        "city": {"type": "string", "description": 'It\'s a "name" <in> Zürich & 東京' + suffix},
        "unit": {"type": "string", "description": "Scale", "enum": ["C", "F" + suffix], "default": "C"},
        "days": {"type": "integer", "description": "How far", "minimum": 1, "default": 3},
    }
    point = {"type": "object", "properties": {"x": {"type": "number", "maximum": 0.1}}, "required": ["x"]}
    drawing = {
        "points": {"type": "array", "description": "Corners", "items": point},
        "style": {"type": "object", "description": "Pen", "properties": {"bold": {"type": "boolean"}}},
    }
    unions = {
        "label": {"type": ["string", "null"], "description": "Caption", "nullable": True},
        "size": {"oneOf": [{"type": "integer"}, {"type": "string", "description": "Named"}]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    tools = [
        tool("weather", "Forecast.\nDaily." + suffix, weather, ["city"]),
        tool("draw", "Draws", drawing, []),
    ]
    forecast = ("weather", {"city": "Zürich\n'old' \"town\"" + suffix, "days": 2})
    sketch = ("draw", {"points": [{"x": 0.1}, {"x": 1e-7}], "style": {"bold": True, "k" + suffix: None}})
    system, question = say("system", "Be brief. "), say("user", "  Héllo, 世界 😀?\n")
    answer, more = say("assistant", "\nHi.\r\n"), say("user", "And <b>then</b>?")
    thought = "Let me\nthink." + suffix
    results = [say("tool", f'{{"ok": {n}}}', tool_call_id=f"call0000{n}", name="weather") for n in range(2)]
    parts = [{"type": "text", "text": "One" + suffix}, {"type": "text", "text": " two "}]
    requests = {
        "plain": [question],
        "system": [system, question],
        "turns": [system, question, answer, more],
        "finished": [question, answer],
        "late system": [question, answer, system, more],
        "developer": [say("developer", "Use tables."), question],
        "parts": [{"role": "user", "content": parts}, {"role": "assistant", "content": parts}, more],
        "reasoning": [question, {**answer, "reasoning_content": thought, "thinking": thought}, more, answer],
        "inline reasoning": [question, say("assistant", f"<think>\n{thought}\n</think>\n\nYes."), more],
        "empty": [],
        "tools": [system, question],
        "tools call": [question, calling(forecast), results[0], answer, more],
        "tools calls": [system, question, calling(forecast, sketch, reasoning_content=thought), *results],
        "tools encoded": [question, calling(forecast, encode=json.dumps), results[0]],
        "tools null content": [question, calling(sketch, content=None), results[0], answer],
    }
    requests = {
        name: {"messages": messages, "add_generation_prompt": name != "finished"}
        | ({"tools": tools} if name.startswith("tools") else {})
        for name, messages in requests.items()
    }
    requests["tools unions"] = requests["tools"] | {"tools": [tool("note", "Notes", unions, ["size"])]}
    requests["tools none"] = requests["tools call"] | {"tools": []}
    requests["documents"] = requests["plain"] | {
        "documents": [{"doc_id": 1, "title": "T", "text": "Body" + suffix}]
    }
    requests["own variables"] = requests["tools call"] | {"functions": json.dumps(tools), "datetime": "Noon"}
    for on in (True, False):
        options = {"enable_thinking": on, "thinking": on, "reasoning_effort": "high" if on else "low"}
        requests[f"thinking {on}"] = requests["reasoning"] | options
    return requests
