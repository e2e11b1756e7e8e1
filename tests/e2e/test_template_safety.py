"""Whole templates, which text counts as the request's, error messages and growth."""

import re

import pytest
from templating import conversations, disagreements, grown, jinja2, ours, real_templates

# Uses what the templates of tool-calling models use.
TOOL_TEMPLATE = r"""
{%- macro schema(of) -%}
  {%- if of.type == 'array' %}{{ schema(of['items']) }}[]
  {%- elif of.properties is mapping -%}
    { {%- for name, inner in of.properties | dictsort %}{{ name }}: {{ schema(inner) }}; {% endfor -%} }
  {%- else %}{{ of.enum | join(' | ') if of.enum else of.type | default('any') }}
  {%- endif %}
{%- endmacro %}
{{- bos_token }}
{% for tool in tools or [] %}
  // {{ tool.function.description | indent(2) }}
  {{ tool.function.name }}({{ schema(tool.function.parameters) }})
{% endfor %}
{% set ns = namespace(out='') %}
{% for message in messages %}
  {% set text = message.content or '' %}
  {% if text is not string %}{% set text = text | map(attribute='text') | join %}{% endif %}
  {% set ns.out = ns.out + '<|' + message.role + '|>' + text.split('</think>')[-1].strip() %}
  {% for call in message.tool_calls | map(attribute='function') %}
    {% set ns.out = ns.out ~ call.name ~ call.arguments | tojson %}
  {% endfor %}
  {% for later in messages[loop.index:] %}
    {% set ns.out = ns.out ~ (eos_token if later.role != message.role) %}
    {% break %}
  {% endfor %}
{% endfor %}
{{ ns.out }}{{ '<|assistant|>' if add_generation_prompt }}
"""


@pytest.fixture(scope="module")
def templates():
    return {"tools": TOOL_TEMPLATE, **real_templates()}


def bracketed(answer):
    """The text, with «» around what came from the request."""
    text = answer["text"].encode()
    for begin, end in reversed(answer["literal"]):
        text = text[:begin] + "«".encode() + text[begin:end] + "»".encode() + text[end:]
    return text.decode()


def test_real_templates_agree_with_jinja2(templates):
    requests = conversations()
    for name, template in templates.items():
        found, rendered = disagreements([(template, request) for request in requests.values()])
        assert not found, name
        assert rendered, name


def test_real_templates_keep_track_of_the_request(templates):
    requests = conversations("<|☃|>").values()
    for name, template in templates.items():
        texts = [bracketed(a) for a in ours([(template, request) for request in requests]) if "text" in a]
        assert any("☃" in text for text in texts), name
        for text in texts:
            assert "☃" not in re.sub("«.*?»", "", text, flags=re.S), name
            assert not re.search(r"<\|[^☃\\]", "".join(re.findall("«.*?»", text, flags=re.S))), name


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'<' + u + '>' ~ u ~ 1", "<«a B»>«a B»1"),
        ("('<' + u + '>')[1:3] ~ ('<' + u)[::-1] ~ (u + '>')[-1]", "«a B a»<>"),
        ("('< ' + u + '>').split() | join('|')", "<|«a»|«B»>"),
        ("(' ' + u + '> ').strip() ~ (u + '\\n-').splitlines()[1]", "«a B»>-"),
        ("u.replace(' ', '-') ~ '<x>' | replace('x', u)", "«a»-«B»<«a B»>"),
        ("u.join('<>') ~ (u + 'x').partition(' ')[2]", "<«a B»>«B»x"),
        ("('x' + u) | upper ~ ('x' + u) | title ~ (u + 'X') | lower", "X«A B»X«a Ba b»x"),
        ("(u + '-') * 2 ~ u | center(5)", "«a B»-«a B»- «a B» "),
        ("d | tojson", '{"«k»": ["«\\n<é»", 1]}'),
        ("d.k[0] | tojson(true) ~ d", "\"«\\n<\\u00e9»\"{'«k»': ['«\\n<é»', 1]}"),
        ("('<' + d.k[0]) | e ~ ('-' + d.k[0]) | indent(1)", "&lt;«\n&lt;é»-\n «<é»"),
        ("'<%s>' % u ~ '<{:-<4}>'.format(u) ~ u.format() ~ u % ()", "<«a B»><«a B»->«a Ba B»"),
        ("u | list | sort | unique | map('upper') | join('.') ~ d | first", "« ».«A».«Bk»"),
        ("strftime_now(u) ~ bos_token ~ eos_token", "«a B»<s></s>"),
        ("wrap(u) ~ block", "[«a B»](«a B»)"),
        ("messages | map(attribute='role') | map('capitalize') | join('|')", "User|«End»|«User »"),
        ("messages[0].content ~ '|' ~ other.role", "«user»|«user»"),
    ],
)
def test_origin_of_text(expression, expected):
    prelude = "{% macro wrap(x) %}[{{ x }}]{% endmacro %}{% set block %}({{ u }}){% endset %}"
    messages = [{"role": role, "content": "user"} for role in ("user", "end", "user ")]
    request = {"u": "a B", "d": {"k": ["\n<é", 1]}, "messages": messages, "other": {"role": "user"}}
    assert bracketed(ours([(prelude + "{{ " + expression + " }}", request)])[0]) == expected


ERRORS = {
    "raise_exception": ("a\n\n{{ raise_exception('No ' ~ 1 ~ ' %s') }}", "line 3: No 1 %s"),
    "in a macro": ("{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}", "line 2: 'a' is undefined"),
    "after a macro": (
        "{% macro m() %}\n{{ 1 }}{% endmacro %}\n{{ m() + 1 }}",
        "line 3: cannot compute str + int",
    ),
    "syntax": ("{# \r\n #}{{ 'a\r\n' -}}\r\n{{ 1 + }}", "line 4: expected an expression, not '}}'"),
    "open block": ("{% if a %}\n{% endfor %}", "line 2: expected 'endif', not 'endfor'"),
    "filter": ("\n{{ a | nothing }}", "line 2: there is no filter named 'nothing'"),
    "sandbox": ("{{ [].append(1) }}", "'append' would change a list"),
    "files": ("{% include 'other' %}", "'include' is not a statement"),
    "integer": ("{{ 2 ** 64 }}", "64 bits"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_errors_name_the_cause(name):
    template, message = ERRORS[name]
    assert message in ours([(template, {})])[0]["error"]


@pytest.mark.parametrize(
    "template",
    [
        TOOL_TEMPLATE,
        grown("''", "messages[_].content + ns.x", "messages | length") + "{{ ns.x }}",
        grown("''", "'(' ~ ns.x ~ messages[_].content", "messages | length") + "{{ ns.x }}",
        grown("[]", "ns.x + [messages[:_ + 1][::-1] | first]", "messages | length") + "{{ ns.x }}",
    ],
    ids=["append", "prepend", "wrap", "slices"],
)
def test_memory_grows_with_the_conversation(template):
    """Memory is never reused, so it also bounds how much is copied."""
    turn = conversations("x" * 300)["tools call"]["messages"]
    requests = [{"messages": turn * repeats} for repeats in (40, 400)]
    short, long = ours([(template, request) for request in requests])
    assert long["text"] == jinja2(template, requests[1])
    assert long["memory"] < 20 * short["memory"]


def searching(test, tail="messages[loop.index:]", before=""):
    """For each message, whether one in `tail` passes the test."""
    search = f"{{% for m in {tail} %}}{{% if {test} %}}{{% set ns.found = 1 %}}{{% endif %}}{{% endfor %}}"
    each = f"{{% set ns = namespace(found=0) %}}{before}{search}{{{{ ns.found }}}}"
    return f"{{% for message in messages %}}{each}{{% endfor %}}"


def test_loops_that_search_agree_with_jinja2():
    tests = ["m.n == 3", "m.n > 9", "m.n is odd and 'a' not in m", "m.n == message.n", "m.a.b", "loop.last"]
    tails = ["[loop.index:]", "[:loop.index0]", "[-loop.index:]", "[loop.index:][::-1]", "[loop.index0:-1]"]
    templates = [searching(test, "messages" + tail) for test in tests for tail in tails]
    templates += [searching(tests[0], "messages[loop.index:]") + searching(tests[1], "messages[loop.index:]")]
    changing = "{% set box = namespace(n=0) %}{% set boxes = [box] %}{% set holders = [{'box': box} ] %}"
    for test, tail in [("m.n == 3", "boxes"), ("m.box.n == 3", "holders")]:
        templates.append(changing + searching(test, tail, "{% set box.n = message.n %}"))
    messages = [{"n": 3, "a": {"b": 1}}, {"n": 1}, {"n": 3, "a": {}}, {"n": 2, "a": {}}, {"n": 4, "a": {}}]
    found, rendered = disagreements([(template, {"messages": messages}) for template in templates])
    assert not found and rendered > 25


def test_a_search_of_every_tail_takes_linear_time():
    """In quadratic time it would pass the limit on steps."""
    messages = [{"role": "tool"}] * 15_000 + [{"role": "assistant"}] + [{"role": "tool"}] * 15_000
    template = searching("m.role == 'assistant' and 'tool_calls' not in m")
    assert ours([(template, {"messages": messages})])[0]["text"] == "1" * 15_000 + "0" * 15_001
